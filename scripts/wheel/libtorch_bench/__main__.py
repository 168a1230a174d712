"""For `python -m libtorch_bench` and `torchrun -m libtorch_bench`."""

from . import main

main()
