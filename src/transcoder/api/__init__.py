"""The HTTP interface: routes, wire structs, errors and access."""
