"""Check: under each real launcher, and on two machines, two ranks train as one does, and end if one fails.

It runs in network namespaces of its own, so nothing that it starts listens on this machine's ports.
"""

import contextlib
import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import BENCH, Checks, bench, flags

JOB = {
    "model": "lenet",
    "data": "synthetic",
    "device": "cpu",
    "limit": 300,
    "epochs": 2,
    "lr": 0.03,
    "warmup": 1,
}
TRAIN = [str(Path(BENCH).resolve()), *flags(**JOB), "--quiet", "--json", "r.json"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
ADDRESSES = {"first": "10.77.0.1", "second": "10.77.0.2"}
ENDLESS = [*TRAIN, "--epochs", "1000000", "--timeout", "2"]
ENDING_S = 45  # torchrun waits 30 s before it kills a rank
# What is done to a rank, and what must then be said.
FAULTS = [(0, signal.SIGKILL, "rank 0 ended on signal 9"), (1, signal.SIGSTOP, "rank 1 did not answer")]


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def start(command: list[str], **variables: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        ["timeout", "-k", "5", "120", *command], env=os.environ | variables, stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    )  # fmt: skip


def bench_processes() -> dict[int, int]:
    """Those that have not ended, each with its parent."""
    parents = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            _, name, state, parent = (folder / "stat").read_text().split()[:4]
            if name == "(bench)" and state != "Z":
                parents[int(folder.name)] = int(parent)
    return parents


def process_of(rank: int) -> int:
    """The one that trains. The launcher started its parent."""
    marks = {f"{name}={rank}".encode() for name in ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "RANK")}
    parents = bench_processes()
    return next(
        process
        for process, parent in parents.items()
        if parent in parents and marks & set(Path(f"/proc/{process}/environ").read_bytes().split(b"\0"))
    )


def left_behind() -> list[int]:
    """The processes that outlast their launcher by more than a moment. It kills them."""
    deadline = time.monotonic() + 5
    while (processes := list(bench_processes())) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    return processes


class Launchers:
    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self.expected = bench(**JOB)["step_loss"]

    def trained(self, what: str, succeeded: bool, output: str, ranks: int = 2) -> None:
        saved = Path("r.json")
        if not succeeded or not saved.exists():
            self.checks.that(False, f"{what}\n{output}")
            return
        run = json.loads(saved.read_text())["runs"][0]
        saved.unlink()
        error = max(abs(ours - one) for ours, one in zip(run["step_loss"], self.expected, strict=True))
        self.checks.that(
            run["spec"]["ranks"] == ranks and error < 2e-5 and output.count("throughput") == 1,
            f"{what}: {run['spec']['ranks']} ranks, losses within {error:.1g} of one rank's",
        )

    def trains(self, what: str, *jobs: subprocess.Popen[str]) -> None:
        output = "".join(job.communicate()[0] for job in jobs)
        self.trained(what, all(job.returncode == 0 for job in jobs), output)

    def refuses(self, what: str, job: subprocess.Popen[str], remedy: str) -> None:
        output = job.communicate()[0]
        ours = [line for line in output.splitlines() if line.startswith("bench: ")]
        holds = job.returncode != 0 and len(ours) == 1 and remedy in ours[0] and "Abort" not in output
        self.checks.that(holds, f"{what}: {ours[0] if holds else output}")

    def ends(self, what: str, launcher: list[str]) -> None:
        for rank, fault, message in FAULTS:
            job = start([*launcher, *ENDLESS])
            assert job.stdout is not None
            if any(line.startswith("    2 ") for line in job.stdout):
                os.kill(process_of(rank), fault)
            began = time.monotonic()
            output = job.stdout.read()
            status, took_s, left = job.wait(), time.monotonic() - began, left_behind()
            saved = Path("r.json")
            kept = saved.exists() and json.loads(saved.read_text())["runs"][0]["epochs"]
            saved.unlink(missing_ok=True)
            holds = status != 0 and took_s < ENDING_S and message in output and bool(kept) and not left
            self.checks.that(
                holds,
                f"{what}, {fault.name} to rank {rank}: status {status} after {took_s:.0f} s, {len(left)} left"
                + ("" if holds else f"\n{output[-2000:]}"),
            )


def check_one_machine(launchers: Launchers) -> None:
    open_mpi = [f"{os.environ['BENCH_OPEN_MPI']}/bin/mpirun", "--allow-run-as-root", "--oversubscribe"]
    torchrun = [*TORCHRUN, "--master-addr=127.0.0.1", "--nproc-per-node=2"]
    for name, launcher in {
        "MPICH's mpirun": [os.environ["BENCH_MPIEXEC"], "-n", "2"],
        "Open MPI's mpirun": [*open_mpi, "-n", "2"],
        "torchrun": torchrun,
    }.items():
        launchers.trains(name, start([*launcher, *TRAIN]))
        launchers.ends(name, launcher)
    launchers.trains("torchrun inside mpirun", start([*open_mpi, "-n", "1", *torchrun, *TRAIN]))
    twice = ["sh", "-c", '"$@" --json /dev/null >/dev/null && "$@"', "twice"]
    launchers.trains("torchrun, with a script that calls bench twice", start([*torchrun, *twice, *TRAIN]))
    launchers.refuses(
        "torchrun with bad input", start([*torchrun, *TRAIN, "--init", "absent"]), "cannot read"
    )


def on_host(name: str) -> list[str]:
    """With a network, a name and shared memory of its own."""
    settle = f'hostname {name}; mount -t tmpfs none /dev/shm; exec "$@"'
    return ["ip", "netns", "exec", name, "unshare", "--uts", "--ipc", "sh", "-ec", settle, "sh"]


def bytes_from_second() -> int:
    link = subprocess.check_output(["ip", "-n", "second", "-json", "-stats", "link", "show", "second"])
    return int(json.loads(link)[0]["stats64"]["tx"]["bytes"])


def check_two_machines(launchers: Launchers) -> None:
    shell("ip netns add first; ip netns add second; ip link add first type veth peer name second")
    for name, address in ADDRESSES.items():
        shell(
            f"ip link set {name} netns {name}; ip -n {name} address add {address}/24 dev {name};"
            f"ip -n {name} link set {name} up; ip -n {name} link set lo up"
        )
    Path("ssh").write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nhost=$1\nshift\ncase $host in\n'
        + "".join(f'{name}) exec {shlex.join(on_host(name))} sh -c "$*" ;;\n' for name in ADDRESSES)
        + "esac\n"
    )
    Path("ssh").chmod(0o755)
    torchrun = [*TORCHRUN, "--nnodes=2", "--master-addr=first"]
    hydra = [os.environ["BENCH_MPIEXEC"], "-launcher", "ssh", "-launcher-exec", str(Path("ssh").resolve())]
    jobs = {
        "torchrun": [
            [*on_host(name), *torchrun, f"--node-rank={rank}"] for rank, name in enumerate(ADDRESSES)
        ],
        "MPICH's mpirun": [[*on_host("first"), *hydra, "-hosts", "first,second", "-n", "2"]],
    }
    for name, commands in jobs.items():
        before = bytes_from_second()
        launchers.trains(f"{name} on two machines", *(start([*command, *TRAIN]) for command in commands))
        # Six steps of LeNet's 61,706 gradients.
        launchers.checks.at_least(
            f"{name}, MB over the link", (bytes_from_second() - before) / 1e6, 6 * 0.246
        )
    launchers.ends("MPICH's mpirun on two machines", jobs["MPICH's mpirun"][0])


@contextlib.contextmanager
def slurm_cluster(root: Path) -> Iterator[None]:
    """One node, from the Debian packages unpacked in `root`, which name their parts by absolute paths."""
    subprocess.run(["mount", "-t", "overlay", "-o", f"lowerdir=/usr:{root}/usr", "slurm", "/usr"], check=True)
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
                raise SystemExit(f"Slurm did not start:\n{Path('slurm.log').read_text()}")
            time.sleep(0.1)
        yield
    finally:
        for daemon in daemons:
            daemon.kill()


def check_slurm(launchers: Launchers) -> None:
    launchers.trains("srun --mpi=pmi2", start(["srun", "--mpi=pmi2", "-n", "2", *TRAIN]))
    launchers.ends("srun --mpi=pmi2", ["srun", "--mpi=pmi2", "-n", "2"])
    for plugin in ("none", "pmix"):
        job = start(["srun", f"--mpi={plugin}", "-n", "2", *TRAIN])
        launchers.refuses(f"srun --mpi={plugin}", job, "srun --mpi=pmi2")
    typed = {
        "bench": (TRAIN, 1),
        "bench --ranks 2": ([*TRAIN, "--ranks", "2"], 2),
        "srun": (["srun", "--overlap", "--mpi=pmi2", "-n", "2", *TRAIN], 2),
    }
    for what, (command, ranks) in typed.items():
        # As at a prompt, only the task with the terminal runs it, and not in the shell's place.
        script = '[ "$SLURM_PROCID" != 0 ] || { "$@" > typed.log 2>&1; exit; }'
        ours, terminal = pty.openpty()
        ended = subprocess.run(
            ["srun", "--pty", "--mpi=pmi2", "-n", "4", "bash", "-c", script, "bash", *command],
            stdin=terminal, stdout=terminal, timeout=120, check=False,
        )  # fmt: skip
        for descriptor in (ours, terminal):
            os.close(descriptor)
        launchers.trained(
            f"{what} in srun --pty -n 4", ended.returncode == 0, Path("typed.log").read_text(), ranks
        )


def main() -> None:
    if sys.argv[1:] != ["--isolated"]:
        user = [] if os.getuid() == 0 else ["--map-root-user"]
        if user:
            os.environ["BENCH_SLURM"] = ""  # its daemon sets a task's groups, which only the real root may
        isolated = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # The namespace's first process takes every daemon with it when it ends. It is a shell because that
        # reaps orphans, which Slurm waits for.
        first = ["bash", "-c", '"$@"; exit', "bash", sys.executable, "-B", __file__, "--isolated"]
        os.execvp("unshare", ["unshare", *user, *isolated, *first])
    slurm = os.environ["BENCH_SLURM"]
    if slurm:
        os.environ["PATH"] += "".join(
            f":{slurm}/{folder}" for folder in ("usr/bin", "bin", "usr/sbin", "sbin")
        )
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        launchers = Launchers(checks)
        os.chdir(scratch)
        hosts = {"localhost alone": "127.0.0.1"} | ADDRESSES
        Path("hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
        shell("hostname alone; mount --bind hosts /etc/hosts; mount -t tmpfs none /run; ip link set lo up")
        check_one_machine(launchers)
        check_two_machines(launchers)
        if slurm:
            with slurm_cluster(Path(slurm)):
                check_slurm(launchers)
        else:
            print("skipped Slurm, which needs apt and root")
    checks.finish()


if __name__ == "__main__":
    main()
