"""Plain types: platforms, Pythons, requests, install sets, results and settings."""
