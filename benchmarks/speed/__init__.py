"""Each module has `measure()`, which yields `timing.Row`s."""
