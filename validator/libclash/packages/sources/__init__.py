"""Wheels, conda packages, environments and loose files -> Packages, overlaid into a Prefix."""
