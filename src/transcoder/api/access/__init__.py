"""Authentication. `guard` runs before every route, `peers` identifies a local caller that has no
key, and `signing` makes the tokens in signed links."""
