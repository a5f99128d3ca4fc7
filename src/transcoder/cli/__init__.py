"""Commands, settings and logging: the only place that wires the other packages together."""
