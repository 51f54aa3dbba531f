"""The benchmarks of ``make bench``. docs/benchmarks.md gives their method."""
