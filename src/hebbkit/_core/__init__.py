"""The estimator: it checks parameters and data, calls the training loop, and exposes the state."""
