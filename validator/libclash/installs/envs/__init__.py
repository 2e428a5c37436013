"""Making environments that can run packages, with uv and py-rattler."""
