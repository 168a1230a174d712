"""Speed races against Python PyTorch: one driver, a table of jobs, and a runner for PyTorch."""
