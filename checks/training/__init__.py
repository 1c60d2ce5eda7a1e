"""The training rules."""
