"""The autograd rules."""
