"""Requests to URLs that users supply: input downloads and webhooks. All HTTP goes through `guard`,
which blocks private addresses."""
