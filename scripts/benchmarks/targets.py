"""Holds figures to their targets. Unlike a test, a benchmark goes on after a miss."""

from typing import NoReturn


class Targets:
    def __init__(self, enforced: bool = True) -> None:
        """Where they are not enforced, only `require` can fail."""
        self.enforced = enforced
        self.passed = self.failed = 0

    def require(self, holds: bool, text: str) -> None:
        self.passed += holds
        self.failed += not holds
        print(f"{'ok  ' if holds else 'FAIL'} {text}", flush=True)

    def at_most(self, what: str, value: float, limit: float) -> None:
        if self.enforced:
            self.require(value <= limit, f"{what}: {value:.3g} (at most {limit:g})")

    def at_least(self, what: str, value: float, limit: float) -> None:
        if self.enforced:
            self.require(value >= limit, f"{what}: {value:.4g} (at least {limit:g})")

    def finish(self) -> NoReturn:
        print(f"{self.passed} passed, {self.failed} failed")
        raise SystemExit(1 if self.failed else 0)
