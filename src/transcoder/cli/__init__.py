"""The `transcoder` command, starting at `main`. It reads the settings, sets up logging, and is the
only place that wires the other packages together."""
