"""`check`, `tree` and `--bounds`: Analyses -> Report."""
