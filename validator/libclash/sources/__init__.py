"""Wheels, conda packages, directories and archives -> Prefix. Nothing is extracted to look at it."""
