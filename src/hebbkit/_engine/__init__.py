"""Compiled kernels and what runs them. Nothing here knows about estimators."""
