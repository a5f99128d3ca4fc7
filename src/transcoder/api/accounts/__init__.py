"""Routes for accounts, keys and usage."""
