"""transpose.py FROM TO: copies an IDX file of 28 x 28 images, with each image transposed.

Clothes change less from row to row than along one, so that xz makes gpu-check's pack a megabyte smaller.
"""

import itertools
import sys
from pathlib import Path

HEADER, SIDE = 16, 28

source, target = map(Path, sys.argv[1:])
pixels = source.read_bytes()
turned = bytearray(pixels)
for row, column in itertools.product(range(SIDE), repeat=2):
    turned[HEADER + column * SIDE + row :: SIDE**2] = pixels[HEADER + row * SIDE + column :: SIDE**2]
target.with_name("unfinished").write_bytes(turned)
target.with_name("unfinished").rename(target)
