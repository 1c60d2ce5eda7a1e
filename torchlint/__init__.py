"""Finds PyTorch runtime errors and silently wrong training before the code runs."""

__version__ = "0.1.0"
