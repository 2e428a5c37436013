"""Trying a set with other versions of its packages. `solve` and `--bounds` are built on it."""
