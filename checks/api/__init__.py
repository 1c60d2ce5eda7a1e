"""The api rules."""
