"""The Click commands. They import the service only when they run, so that `--help` is fast."""
