"""Studies too long for the tests. Run one as `python -m benchmarks.accuracy.NAME`."""
