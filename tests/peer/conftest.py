"""The options and fixtures of the tests against other programs. scripts/measure NAME runs test_NAME.py."""

import os
import sys
from pathlib import Path

import pytest

from harness.files import unpack_fashion

# Each chooses among the tests that have a mark of its name, or a parameter of that name in the singular.
# A module's DEFAULTS say which to run when it is not given.
SELECTORS = ("models", "engines", "routes", "checks", "rehearsals", "only")


def pytest_addoption(parser):
    option = parser.getgroup("bench").addoption
    for name in SELECTORS:
        option(f"--{name}", help="all, or a list with commas")
    option("--device", help="bench's device [cpu, or for main_job cuda:0]")
    option("--threads", default="auto", help="accuracy: bench's threads")
    option("--keep", type=Path, help="exported: a folder to leave the archives in")
    option("--script", action="store_true", help="gate: a Python training script, by its wall time")
    option("--model", default="resnet", help="main_job: lenet takes a CPU seconds")
    option("--json", type=Path, help="main_job: save each engine's result, under this name and its own")
    option("--files", nargs="+", type=Path, help="ranking: of suite 1, each with a label and a price")
    option("--screenshots", type=Path, help="report: a folder to save them in")
    option("--torch", help="wheel: the version to build for [the pack's]")
    option("--ranks_device", default="cpu", help="workloads: for the two ranks, such as cuda:0+1")


def pytest_configure(config):
    for name in SELECTORS:
        config.addinivalue_line("markers", f"{name}(name): chosen by --{name}")


def names_of(item, option):
    parameter = item.callspec.params.get(option.removesuffix("s")) if hasattr(item, "callspec") else None
    return {parameter, *(mark.args[0] for mark in item.iter_markers(option))} - {None}


def is_chosen(item, option):
    given = item.config.getoption(option) or getattr(item.module, "DEFAULTS", {}).get(option, "all")
    return given == "all" or names_of(item, option) <= set(given.split(","))


def pytest_collection_modifyitems(config, items):
    for option in SELECTORS:
        known = sorted({"all", *(name for item in items for name in names_of(item, option))})
        if items and (unknown := set((config.getoption(option) or "all").split(",")) - set(known)):
            raise pytest.UsageError(f"--{option} has no {min(unknown)}; choose from {', '.join(known)}")
    items[:] = [item for item in items if all(is_chosen(item, option) for option in SELECTORS)]


def pytest_assertion_pass(orig, expl):
    """Shows each figure beside its bound."""
    if " <= " in orig or " >= " in orig:
        print(f"\n    {orig.split(' <= ')[0].split(' >= ')[0]}: {expl.splitlines()[0]}", end=" ")


@pytest.fixture(autouse=True)
def seed():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.getoption("device") or "cpu"


@pytest.fixture(params=["eager", "tuned"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def fashion(tmp_path_factory):
    return unpack_fashion(tmp_path_factory.mktemp("fashion"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For the files that a module's tests share."""
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def build_environment():
    """Without the tests' imports, and with the cache of compilers, which scripts/measure hides in CI."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        patch.delenv("PYTHONSAFEPATH", raising=False)
        if "BENCH_SETUP_CACHE" in os.environ:
            patch.setenv("BENCH_CACHE", os.environ["BENCH_SETUP_CACHE"])
        yield
