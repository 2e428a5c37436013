"""Compiling recipes and projects: conda-build, rattler-build, and wheels with auditwheel or delocate."""
