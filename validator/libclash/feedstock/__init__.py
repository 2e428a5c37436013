"""Feedstocks: their variants, recipes and scripts, read as untrusted text; and the rerender hook."""
