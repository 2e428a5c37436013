"""Reading a recipe and its scripts under each variant, without running any of it."""
