"""Routes for operators and workers: health, metrics, statistics, listings and storage."""
