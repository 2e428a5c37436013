"""InstallSet -> Analysis: the imports, the loaders and the rules."""
