"""Models, recipes and data as a PyTorch user would write them, for tests and benchmarks."""
