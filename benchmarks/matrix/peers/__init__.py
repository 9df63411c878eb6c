"""Vectorised NumPy versions of the models that no library offers."""
