"""Accounts: managing them and their keys, their limits, and their usage."""
