"""Request -> Analysis -> Report: the whole of `check`, and the first half of `fix`, `smoke` and `gate`."""
