"""Use cases as plain functions, and the ports that they need."""
