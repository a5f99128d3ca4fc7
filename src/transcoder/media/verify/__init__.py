"""Checks an encode: `checks` compares files with the plan, `accounting` with the decoded input."""
