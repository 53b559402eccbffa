"""Benchmarks. Each compares within one run: figures from different runs do not compare."""
