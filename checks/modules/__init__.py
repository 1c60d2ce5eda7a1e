"""The modules rules."""
