"""The pre-release gate, its baselines, and the pull-request comment."""
