"""Chores that keep jobs moving and storage tidy. Each pass is safe to run twice."""
