"""One kernel, before and after."""

from dataclasses import dataclass
from pathlib import Path

from kernelwatch.records import Kernel
from kernelwatch.sass.mix import Mix
from kernelwatch.sass.resources import Code


@dataclass(frozen=True)
class Launched:
    """A kernel's code, where it lies, and the blocks that it runs in."""

    name: str
    code: Code
    cubin: Path
    threads: int
    dynamic_shared_bytes: int = 0
    built_in: str = ""  # the tree that the cubin's line table names

    @property
    def kernel(self) -> Kernel:
        return self.code.launched(self.name, self.threads, self.dynamic_shared_bytes)

    @property
    def shared_bytes(self) -> int:
        return self.code.shared_bytes + self.dynamic_shared_bytes


@dataclass(frozen=True)
class Pair:
    before: Launched
    after: Launched

    @property
    def whole(self) -> tuple[Mix, Mix]:
        return self.before.code.profile.whole, self.after.code.profile.whole

    @property
    def loops(self) -> tuple[Mix, Mix] | None:
        """The main loops, if both sides have one."""
        old, new = self.before.code.profile.main_loop, self.after.code.profile.main_loop
        return (old, new) if old and new else None

    @property
    def hot(self) -> tuple[Mix, Mix]:
        """The code that runs most."""
        return self.loops or self.whole

    @property
    def hot_name(self) -> str:
        return "the main loop" if self.loops else "the kernel"

    def counts(self, *kinds: str) -> tuple[int, int]:
        old, new = self.whole
        return old.count(*kinds), new.count(*kinds)

    def hot_counts(self, *kinds: str) -> tuple[int, int]:
        old, new = self.hot
        return old.count(*kinds), new.count(*kinds)
