"""Check: under each real launcher, and on several machines, ranks train as one does, and end if one fails.

It runs in network namespaces of its own, so nothing that it starts listens on this machine's ports.
"""

import contextlib
import functools
import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.program import BENCH, bench, flags
from helpers import absolute_error

JOB = dict(model="lenet", data="synthetic", device="cpu", limit=300, epochs=2, lr=0.03, warmup=1)
TRAIN = [BENCH, *flags(**JOB), "--quiet", "--json", "r.json"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
ADDRESSES = {"first": "10.77.0.1", "second": "10.77.0.2", "third": "10.77.0.3"}
ENDLESS = [*TRAIN, "--epochs", "1000000", "--timeout", "2"]
ENDING_S = 45  # torchrun waits 30 s before it kills a rank
# What is done to a rank, and what must then be said.
FAULTS = [(0, signal.SIGKILL, "rank 0 ended on signal 9"), (1, signal.SIGSTOP, "rank 1 did not answer")]
MPICH = os.environ.get("BENCH_MPIEXEC")
OPEN_MPI = [f"{os.environ.get('BENCH_OPEN_MPI')}/bin/mpirun", "--allow-run-as-root", "--oversubscribe"]
TWO_RANKS = [*TORCHRUN, "--master-addr=127.0.0.1", "--nproc-per-node=2"]
SLURM = os.environ.get("BENCH_SLURM")

# These tests mount over /etc/hosts and /usr, rename the host, and kill every bench that they can see.
pytestmark = pytest.mark.skipif(
    "BENCH_ISOLATED" not in os.environ or os.getppid() != 1, reason="run it by scripts/measure launchers"
)


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def start(command):
    return subprocess.Popen(
        ["timeout", "-k", "5", "120", *command], stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    )  # fmt: skip


def bench_processes():
    """Those that have not ended, each with its parent."""
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            _, name, state, parent = (folder / "stat").read_text().split()[:4]
            if name == "(bench)" and state != "Z":
                parents[int(folder.name)] = int(parent)
    return parents


def process_of(rank):
    """The one that trains. The launcher started its parent."""
    marks = {f"{name}={rank}".encode() for name in ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "RANK")}
    parents = bench_processes()
    return next(
        process
        for process, parent in parents.items()
        if parent in parents and marks & set(Path(f"/proc/{process}/environ").read_bytes().split(b"\0"))
    )


def left_behind():
    """The processes that outlast their launcher by more than a moment. It kills them."""
    deadline = time.monotonic() + 5
    while (processes := list(bench_processes())) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    return processes


def on_host(name):
    """With a network, a name and shared memory of its own."""
    settle = f'hostname {name}; mount -t tmpfs none /dev/shm; exec "$@"'
    return ["ip", "netns", "exec", name, "unshare", "--uts", "--ipc", "sh", "-ec", settle, "sh"]


def bytes_from_second():
    link = subprocess.check_output(["ip", "-n", "second", "-json", "-stats", "link", "show", "second"])
    return int(json.loads(link)[0]["stats64"]["tx"]["bytes"])


@pytest.fixture(scope="module", autouse=True)
def network(folder):
    """This host, and three more on a switch."""
    os.chdir(folder)
    if SLURM:
        os.environ["PATH"] += "".join(f":{SLURM}/{one}" for one in ("usr/bin", "bin", "usr/sbin", "sbin"))
    hosts = {"localhost alone": "127.0.0.1"} | ADDRESSES
    Path("hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
    shell("hostname alone; mount --bind hosts /etc/hosts; mount -t tmpfs none /run; ip link set lo up")
    shell("ip netns add switch; ip -n switch link add switch type bridge; ip -n switch link set switch up")
    for name, address in ADDRESSES.items():
        shell(
            f"ip netns add {name}; ip -n {name} link add {name} type veth peer name to-{name} netns switch;"
            f"ip -n switch link set to-{name} master switch up;"
            f"ip -n {name} address add {address}/24 dev {name};"
            f"ip -n {name} link set {name} up; ip -n {name} link set lo up"
        )
    Path("ssh").write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nhost=$1\nshift\ncase $host in\n'
        + "".join(f'{name}) exec {shlex.join(on_host(name))} sh -c "$*" ;;\n' for name in ADDRESSES)
        + "esac\n"
    )
    Path("ssh").chmod(0o755)


@pytest.fixture(scope="module")
def slurm():
    """One node, from Debian's unpacked packages, which name their parts by absolute paths."""
    if not SLURM:
        pytest.skip("Slurm needs apt and root")
    subprocess.run(
        ["mount", "-t", "overlay", "-o", f"lowerdir=/usr:{SLURM}/usr", "slurm", "/usr"], check=True
    )
    # Slurm resolves no name, not even localhost, unless some other interface has an address.
    shell(
        "ip link add idle type veth; ip address add 10.77.1.1/32 dev idle; ip link set idle up; mkdir spool"
    )
    here = Path.cwd()
    host = socket.gethostname()
    Path("slurm.conf").write_text(
        f"ClusterName=check\nSlurmctldHost={host}(127.0.0.1)\nAuthType=auth/none\nCredType=cred/none\n"
        "ProctrackType=proctrack/pgid\nMailProg=/bin/true\n"
        f"StateSaveLocation={here}/state\nSlurmdSpoolDir={here}/spool\nSlurmdParameters=config_overrides\n"
        f"SlurmctldPidFile={here}/control.pid\nSlurmdPidFile={here}/node.pid\nCommunicationParameters=NoInAddrAny\n"
        f"NodeName={host} NodeAddr=127.0.0.1 CPUs=4\nPartitionName=all Nodes=ALL Default=YES\n"
    )
    os.environ["SLURM_CONF"] = str(here / "slurm.conf")
    with Path("slurm.log").open("w") as log:
        daemons = [
            subprocess.Popen([f"/usr/sbin/{name}-wlm", "-D", *words], stdout=log, stderr=log)
            for name, words in (("slurmctld", []), ("slurmd", ["-d", "/usr/sbin/slurmstepd-wlm"]))
        ]
    try:
        deadline = time.monotonic() + 60
        while "idle" not in start(["sinfo"]).communicate()[0]:
            if time.monotonic() > deadline or any(daemon.poll() is not None for daemon in daemons):
                pytest.fail(f"Slurm did not start:\n{Path('slurm.log').read_text()}")
            time.sleep(0.1)
        yield
    finally:
        for daemon in daemons:
            daemon.kill()


@functools.cache
def losses_of_one_rank():
    return bench(**JOB)["step_loss"]


def take_result():
    run = json.loads(Path("r.json").read_text())["runs"][0]
    Path("r.json").unlink()
    return run


def assert_trained(output, ranks=2):
    run = take_result()
    assert (run["spec"]["ranks"], output.count("a step:")) == (ranks, 1), output
    assert absolute_error(run["step_loss"], losses_of_one_rank()) < 2e-5


def assert_trains(*launchers):
    for shard in ("none", "full"):
        jobs = [start([*launcher, *TRAIN, "--shard", shard]) for launcher in launchers]
        output = "".join(job.communicate()[0] for job in jobs)
        assert all(job.returncode == 0 for job in jobs), output
        assert_trained(output)


def assert_refuses(command, remedy):
    job = start(command)
    output = job.communicate()[0]
    ours = [line for line in output.splitlines() if line.startswith("bench: ")]
    assert job.returncode != 0 and len(ours) == 1 and remedy in ours[0] and "Abort" not in output, output


def assert_ends_after_faults(launcher):
    for rank, fault, message in FAULTS:
        job = start([*launcher, *ENDLESS])
        if any(line.startswith("    2 ") for line in job.stdout):
            os.kill(process_of(rank), fault)
        began = time.monotonic()
        output = job.stdout.read()
        status, took_s, left = job.wait(), time.monotonic() - began, left_behind()
        assert take_result()["epochs"], "the finished epochs are kept"
        assert status != 0 and took_s < ENDING_S and message in output and not left, output[-2000:]


@pytest.mark.parametrize(
    "launcher", [[MPICH, "-n", "2"], [*OPEN_MPI, "-n", "2"], TWO_RANKS], ids=["MPICH", "Open MPI", "torchrun"]
)
def test_one_machine(launcher):
    assert_trains(launcher)
    assert_ends_after_faults(launcher)


def test_torchrun_inside_mpirun():
    assert_trains([*OPEN_MPI, "-n", "1", *TWO_RANKS])


def test_torchrun_with_a_script_that_calls_bench_twice():
    assert_trains([*TWO_RANKS, "sh", "-c", '"$@" --json /dev/null >/dev/null && "$@"', "twice"])


def test_torchrun_with_bad_input():
    assert_refuses([*TWO_RANKS, *TRAIN, "--init", "absent"], "cannot read")


def over_ssh(folder, *hosts):
    launcher = ["-launcher", "ssh", "-launcher-exec", str(folder / "ssh")]
    return [MPICH, *launcher, "-hosts", ",".join(hosts), "-n", str(len(hosts))]


def test_accept_names_the_machine_with_a_slow_link(folder):
    limit = "tc -n second qdisc add dev second root tbf rate 400mbit burst 256k latency 50ms"
    shell(limit)
    try:
        job = start([*on_host("first"), *over_ssh(folder, *ADDRESSES), BENCH, "accept", "--json", "job.json"])
        output = job.communicate()[0]
    finally:
        shell("tc -n second qdisc del dev second root")
    assert job.returncode == 1 and "FAILED: a slow network link on machine 1." in output, output
    health = json.loads(Path("job.json").read_text())["health"]
    # Each of two ranks sends the bus bandwidth, so the limit is what must come out.
    assert abs(health["machines"][1]["pair_bytes_per_s"] / 50e6 - 1) <= 0.2
    # Of three, each sends 4/3 of the size in a ring, but in MPICH's algorithm one sends twice the size.
    assert 0.8 * 2 / 3 <= health["all_reduce"]["by_size"][-1]["bytes_per_s"] / 50e6 <= 1.2


def test_two_machines(folder):
    torchrun = [*TORCHRUN, "--nnodes=2", "--master-addr=first"]
    nodes = [
        [*on_host(name), *torchrun, f"--node-rank={rank}"] for rank, name in enumerate(["first", "second"])
    ]
    hydra = over_ssh(folder, "first", "second")
    for launchers in (nodes, [[*on_host("first"), *hydra]]):
        before = bytes_from_second()
        assert_trains(*launchers)
        assert (bytes_from_second() - before) / 1e6 >= 2 * 6 * 0.246, (
            "twice six steps of LeNet's 61,706 gradients"
        )
    assert_ends_after_faults([*on_host("first"), *hydra])


def test_srun(slurm):
    assert_trains(["srun", "--mpi=pmi2", "-n", "2"])
    assert_ends_after_faults(["srun", "--mpi=pmi2", "-n", "2"])


@pytest.mark.parametrize("plugin", ["none", "pmix"])
def test_srun_with_another_plugin(plugin, slurm):
    assert_refuses(["srun", f"--mpi={plugin}", "-n", "2", *TRAIN], "srun --mpi=pmi2")


@pytest.mark.parametrize(
    ("command", "ranks"),
    [(TRAIN, 1), ([*TRAIN, "--ranks", "2"], 2), (["srun", "--overlap", "--mpi=pmi2", "-n", "2", *TRAIN], 2)],
)
def test_typed_in_an_interactive_job(command, ranks, slurm):
    # As at a prompt, only the task with the terminal runs it, and not in the shell's place.
    script = '[ "$SLURM_PROCID" != 0 ] || { "$@" > typed.log 2>&1; exit; }'
    ours, terminal = pty.openpty()
    ended = subprocess.run(
        ["srun", "--pty", "--mpi=pmi2", "-n", "4", "bash", "-c", script, "bash", *command],
        stdin=terminal, stdout=terminal, timeout=120,
    )  # fmt: skip
    for descriptor in (ours, terminal):
        os.close(descriptor)
    assert ended.returncode == 0, Path("typed.log").read_text()
    assert_trained(Path("typed.log").read_text(), ranks)
