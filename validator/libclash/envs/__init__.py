"""Fetching packages and making environments, with uv and py-rattler."""
