"""The one training loop. It runs an algorithm's plain functions, and knows no estimator."""
