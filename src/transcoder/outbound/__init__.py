"""Calls to addresses that users name: inputs by URL, and webhooks."""
