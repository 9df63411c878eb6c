"""Each module lists ``SUBJECTS``: models of one family, each with its peer."""
