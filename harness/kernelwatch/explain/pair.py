"""One kernel, before and after."""

from dataclasses import dataclass
from pathlib import Path

from kernelwatch.explain.focus import Focus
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
    is_block_assumed: bool = False  # a launcher chooses it, and the workload does not say

    @property
    def registers(self) -> int:
        return self.code.registers

    @property
    def kernel(self) -> Kernel:
        kernel = self.code.launched(self.name, self.threads, self.dynamic_shared_bytes)
        return (
            kernel.model_copy(update={"assumed_block": self.threads})
            if self.is_block_assumed
            else kernel
        )

    @property
    def shared_bytes(self) -> int:
        return self.code.shared_bytes + self.dynamic_shared_bytes


@dataclass(frozen=True)
class Pair:
    before: Launched
    after: Launched
    focus: Focus

    @property
    def whole(self) -> tuple[Mix, Mix]:
        return self.before.code.profile.whole, self.after.code.profile.whole

    @property
    def hot(self) -> tuple[Mix, Mix]:
        """The code that runs most."""
        return self.focus.mixes

    @property
    def hot_name(self) -> str:
        return self.focus.name

    @property
    def is_unrolled_otherwise(self) -> bool:
        return self.focus.is_loop and self.focus.is_proven and not 0.5 < self.focus.scale < 2

    def counts(self, *kinds: str) -> tuple[int, int]:
        old, new = self.whole
        return old.count(*kinds), new.count(*kinds)

    def hot_counts(self, *kinds: str) -> tuple[int, int]:
        old, new = self.hot
        return old.count(*kinds), new.count(*kinds)
