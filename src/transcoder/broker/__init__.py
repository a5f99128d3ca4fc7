"""Redis: the queue, heartbeats and live progress. All of it can be rebuilt."""
