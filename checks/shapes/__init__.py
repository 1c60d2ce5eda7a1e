"""The shapes rules."""
