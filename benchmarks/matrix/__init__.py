"""Every model and method, on shapes and kinds of data that nothing was tuned on."""
