"""Check: input past each stated limit is refused in one line, quickly, and under a cap on memory."""

import gzip
import resource
import struct
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

from harness import BENCH, Checks

MEMORY_CAP = 700 << 20  # of data, for each process; each limit below is higher
TIME_CAP_S = 30


def png_header(side: int) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(b"\0" * 99)) + chunk(b"IEND")


def write_files(folder: Path) -> None:
    bomb = gzip.compress(b"1" * (1 << 24)) * 130  # over 2 GiB in 2 MB
    nested = b'{"a":' + b"[" * 1_000_000
    contents = {
        "bomb.csv": bomb,
        "bomb.txt": bomb,
        "hollow-train-images-idx3-ubyte": b"\0\0\x08\x03" + struct.pack(">III", 2**31, 28, 28),
        "huge.png": png_header(100_000),
        "hollow.png": png_header(7_000),
        "nested.json": nested,
        "nested.safetensors": struct.pack("<Q", len(nested)) + nested,
        "hollow.safetensors": struct.pack("<Q", 2**62) + b"{}",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    with (folder / "sparse.bin").open("wb") as file:
        file.write((2).to_bytes(8, "little") + b"{}")  # a header, so that as weights its size is the fault
        file.truncate(9 << 30)


CASES = [
    ("--model lenet --data bomb.csv", "holds more than"),
    ("--model lstm --data bomb.txt", "holds more than"),
    ("--model lenet --data hollow-train-images-idx3-ubyte", "is truncated"),
    ("--model image --data huge.png", "above the limit"),
    ("--model image --data hollow.png", "is truncated"),
    ("--model image --data sparse.bin", "holds more than"),
    ("--model lenet --data synthetic --init sparse.bin", "has over 8.00 GiB"),
    ("--model lenet --data synthetic --init nested.safetensors", "nested too deeply"),
    ("--model lenet --data synthetic --init hollow.safetensors", "is truncated"),
    ("--model sparse.bin --input-shape 4", "holds more than"),
    ("--config sparse.bin", "holds more than"),
    ("--batch_size 1:1000000000", "at most 100000 values"),
    ("--batch_size 1:1000 --threads 1:1000", "more than 100000 cases"),
    ("function sparse.bin", "holds more than"),
    ("export nested.json", "nested too deeply"),
    ("report bomb.txt", "holds more than"),
]


def check_largest_batch(checks: Checks) -> None:
    """Trials run out of memory, and the batch that they find does not, although its loader holds several."""
    words = "--model mlp --width 64 --device cpu --threads 1 --steps 3 --batch_size max --json -"
    ended = subprocess.run(
        [BENCH, *words.split()], capture_output=True, text=True, check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )  # fmt: skip
    ran = ended.returncode == 0 and "does not fit" in ended.stderr
    checks.that(ran, f"{words} {'' if ran else ended.stderr}")


def main() -> None:
    checks = Checks()
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        for words, cause in CASES:
            command = [
                BENCH,
                *words.split(),
                *(["--device", "cpu", "--threads", "1"] if words.startswith("--model") else []),
            ]
            began = time.monotonic()
            ended = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=TIME_CAP_S, check=False,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
            )  # fmt: skip
            refused = ended.returncode == 2 and cause in ended.stderr and ended.stderr.count("\n") == 1
            checks.that(
                refused, f"{words}: {time.monotonic() - began:.1f} s {'' if refused else ended.stderr}"
            )
    check_largest_batch(checks)
    checks.finish()


if __name__ == "__main__":
    main()
