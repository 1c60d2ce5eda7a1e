"""Finds PyTorch runtime errors and silently wrong training before the code runs."""
