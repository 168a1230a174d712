"""Check: the disk's figures of `bench accept` beside fio's, in interleaved rounds. It needs fio."""

import json
import shutil
import statistics
import subprocess
import time

import pytest

from harness.program import BENCH, flags

ROUNDS = 5


def fio(folder, kind, **values):
    command = ["fio", "--output-format=json", "--name=job", f"--directory={folder}", "--group_reporting"]
    options = [f"--{name}={value}" for name, value in values.items()]
    return json.loads(subprocess.check_output([*command, *options]))["jobs"][0][kind]


def ours(folder):
    """It is stopped once the disk's figures are in its file."""
    saved = folder / "accept.json"
    saved.unlink(missing_ok=True)
    command = [BENCH, "accept", *flags(device="cpu", time=0.1, dir=folder, json=saved, quiet=True)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not (saved.exists() and json.loads(saved.read_text())["health"]["disk"]):
            time.sleep(0.5)
        job.terminate()
    return json.loads(saved.read_text())["health"]["disk"]


def theirs(folder, disk):
    large = {"size": disk["tested_bytes"], "filename": "large"}
    size, readers = disk["file_bytes"], disk["readers"]
    small = {"nrfiles": 4000 // readers, "filesize": size, "bs": size, "numjobs": readers, "openfiles": 1}
    written = fio(folder, "write", rw="write", bs="4m", end_fsync=1, fallocate="none", **large)
    # Pass after pass, as bench reads: after a pause, a hypervisor may have taken the cache's free pages away.
    read = fio(folder, "read", rw="read", bs="1m", invalidate=1, time_based=1, runtime=5, **large)
    (folder / "large").unlink()
    files = fio(folder, "read", rw="read", invalidate=1, file_service_type="sequential", loops=3, **small)
    for path in folder.glob("job.*"):
        path.unlink()
    return {
        "write_bytes_per_s": written["bw_bytes"],
        "read_bytes_per_s": read["bw_bytes"],
        "files_per_s": files["iops"],
    }


@pytest.fixture(scope="module")
def rounds(folder):
    assert shutil.which("fio"), "install fio"
    return [(disk := ours(folder), theirs(folder, disk)) for _ in range(ROUNDS)]


@pytest.mark.parametrize("figure", ["write_bytes_per_s", "read_bytes_per_s", "files_per_s"])
def test_within_a_fifth_of_fio(figure, rounds):
    print(*(f"\n    {disk[figure]:.3g} against {peer[figure]:.3g}" for disk, peer in rounds))
    ratio = statistics.median(disk[figure] / peer[figure] for disk, peer in rounds)
    assert abs(ratio - 1) <= 0.2
