"""Values, states, errors and rules that every other package shares. It does no I/O."""
