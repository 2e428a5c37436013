"""What would be installed: project files, solving, downloads, and making environments."""
