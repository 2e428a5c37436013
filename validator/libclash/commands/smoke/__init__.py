"""Running import orders and probes in real processes."""
