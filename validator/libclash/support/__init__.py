"""Plumbing: errors, files, the cache and progress."""
