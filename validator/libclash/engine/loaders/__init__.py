"""Models of dyld, glibc, musl and the Windows loader: Prefix + load events -> Process."""
