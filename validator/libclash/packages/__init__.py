"""Reading a package: binaries, archives, sources and recipes."""
