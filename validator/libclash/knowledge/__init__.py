"""What is known of particular libraries, as data. No rule names a package or a version."""
