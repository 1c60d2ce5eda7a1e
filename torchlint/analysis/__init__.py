"""An abstract interpreter for Python. It knows nothing of torch."""
