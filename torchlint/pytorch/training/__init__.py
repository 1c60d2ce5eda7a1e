"""Optimizers, schedulers, gradient scaling and the frameworks that own the loop."""
