"""What every model shares: the training skeleton, checks of input, and the state schema."""
