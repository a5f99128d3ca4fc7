"""Routes under `/api/jobs`: submitting, listing, changing, event streams and webhooks."""
