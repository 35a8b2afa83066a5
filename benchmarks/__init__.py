"""Time each feature beside its peer. Linux only. The method is in docs/benchmarks.md."""
