"""Files, specs and environments -> InstallSets, solved with uv and py-rattler; and PackageRefs -> their packages."""
