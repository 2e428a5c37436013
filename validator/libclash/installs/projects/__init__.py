"""Project files: manifests and lock files -> InstallSets, one for each platform and Python."""
