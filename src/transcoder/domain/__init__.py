"""Values, states and rules, with no input or output."""
