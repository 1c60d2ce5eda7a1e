"""The performance rules."""
