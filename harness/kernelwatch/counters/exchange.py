"""Asks the profiler, commands/shim/profile.c, for counters, and reads its replies."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kernelwatch.base.atomic import write_atomically
from kernelwatch.counters.metrics import HARDWARE, INSTRUCTIONS
from kernelwatch.counters.problems import NO_VALUES, UNSEEN
from kernelwatch.records import Record

Kind = Literal["list", "hardware", "instructions"]
ANY_RANGE = "*"
_METRICS = {"list": {}, "hardware": HARDWARE, "instructions": INSTRUCTIONS}


class ProfilerError(Exception):
    """Counters could not be read. The message is CUPTI's, or says what else went wrong."""


class Wanted(NamedTuple):
    """The first launch of a kernel with this grid and block, in this NVTX range."""

    symbol: str
    sizes: tuple[int, ...]  # of the grid, and then of the block
    range: str = ANY_RANGE


class Reading(Record):
    """The counters of one launch."""

    wanted: Wanted
    launches: float = 1  # how many alike there are in one call of the case
    values: dict[str, float] = {}  # by the names in HARDWARE
    instructions: dict[int, tuple[int, ...]] = {}  # by offset, in the order of INSTRUCTIONS

    @property
    def symbol(self) -> str:
        return self.wanted.symbol

    @property
    def nanoseconds(self) -> float:
        return self.values.get("nanoseconds", 0)

    @property
    def total_ns(self) -> float:
        return self.launches * self.nanoseconds


class Exchange:
    """A folder that is shared with the processes that the profiler was loaded into."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._number = 0
        self._wanted: Sequence[Wanted] = ()

    def variables(self, library: Path, cupti: Path) -> dict[str, str]:
        """Return the environment with which CUDA loads the profiler."""
        loaded = dict.fromkeys(("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"), str(library))
        return loaded | {"KERNELWATCH_CUPTI": str(cupti), "KERNELWATCH_COUNTERS": str(self.folder)}

    @contextmanager
    def asking(
        self, kind: Kind, wanted: Sequence[Wanted] = (), caller_replays: bool = False
    ) -> Iterator[None]:
        """Profile the launches of this block.

        With `caller_replays`, the block repeats its launches until `is_answered`.
        """
        self._number, self._wanted = self._number + 1, wanted
        lines = [
            f"{self._number} {kind} {'caller' if caller_replays else 'cupti'}",
            "\t".join(_METRICS[kind].values()),
            *(f"{w.symbol}\t{','.join(map(str, w.sizes))}\t{w.range}" for w in self._wanted),
        ]
        request = self.folder / "request"
        write_atomically(request, "\n".join([*lines, ""]).encode())
        try:
            yield
        finally:
            request.unlink()

    def readings(self) -> tuple[Reading, ...]:
        """Return what the last request has read, or raise ProfilerError if that is not all."""
        answers = {self._wanted[reply["wanted"]]: reply for reply in self._answers()}
        if not answers or len(answers) < len(self._wanted):
            raise ProfilerError(UNSEEN)
        return tuple(_reading(wanted, reply) for wanted, reply in answers.items())

    @property
    def is_answered(self) -> bool:
        return len({reply["wanted"] for reply in self._answers()}) == len(self._wanted)

    @property
    def listed(self) -> Counter[Wanted]:
        """The launches that the last request, of the kind "list", has seen."""
        return Counter(Wanted(each["symbol"], tuple(each["sizes"])) for each in self._replies())

    def _answers(self) -> list[dict[str, Any]]:
        return [each for each in self._replies() if "thousandths" in each or "instructions" in each]

    def _replies(self) -> Iterator[dict[str, Any]]:
        # An error in starting the profiler has the number 0.
        files = (file for n in (0, self._number) for file in self.folder.glob(f"{n}-*.jsonl"))
        for file in files:
            *lines, _unfinished = file.read_bytes().split(b"\n")
            for reply in map(json.loads, lines):
                if "error" in reply:
                    raise ProfilerError(reply["error"])
                yield reply


def _reading(wanted: Wanted, reply: dict[str, Any]) -> Reading:
    read = reply.get("thousandths", {})
    values = {ours: read[name] / 1000 for ours, name in HARDWARE.items() if name in read}
    if "thousandths" in reply and not values:  # they would all read as zero
        raise ProfilerError(NO_VALUES)
    counts: dict[int, list[int]] = defaultdict(lambda: [0] * len(INSTRUCTIONS))
    for offset, metric, count in reply.get("instructions", ()):
        counts[offset][metric] += count
    instructions = {offset: tuple(each) for offset, each in counts.items()}
    return Reading(wanted=wanted, values=values, instructions=instructions)
