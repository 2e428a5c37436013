"""`check` and `tree`: Analyses -> Report."""
