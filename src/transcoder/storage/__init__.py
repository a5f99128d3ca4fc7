"""Where sources and results are kept."""
