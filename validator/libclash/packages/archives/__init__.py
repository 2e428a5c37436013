"""Zip and tar files -> PackageFacts. Each member is read once, and nothing is extracted to look at it."""
