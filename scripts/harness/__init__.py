"""What tests and benchmarks share. It imports no PyTorch, so a benchmark's own process stays small."""
