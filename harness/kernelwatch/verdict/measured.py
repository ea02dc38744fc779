"""Joins the causes that counters measured with those that the machine code shows.

The counters say what costs the time, and the code says which edit brought that about.
"""

from collections.abc import Sequence
from itertools import takewhile

from kernelwatch.counters.diagnosis import LEADS
from kernelwatch.records import Cause
from kernelwatch.records.counters import Profile

_MORE_WORK = ("asserts", "less-unrolled", "fp64", "division", "calls", "swap-loop", "code-size")
_FEWER_WARPS = ("asserts", "capped", "occupancy", "more-shared", "launch")
# By mechanism, the kinds of static cause that can bring it about.
_EDITS = {
    "atomics": ("swap-loop", "atomic-result", "atomics"),
    "barriers": ("more-barriers", "fences"),
    "coalescing": ("narrower",),
    "dram": ("traffic", "launch"),
    "instruction-cache": ("code-size",),
    "instructions": (*_MORE_WORK, "narrower", "addressing", "generic", "launch"),
    "l1-misses": ("read-only",),
    "latency": ("async-wait", "less-unrolled", "batching", "copies", "narrower", "atomic-result"),
    "local-memory": ("asserts", "capped", "spills", "local-memory"),
    "occupancy": (*_FEWER_WARPS, "narrower"),
    "tensor-cores": ("mma",),
    "traffic": ("traffic", "less-unrolled", "narrower", "read-only", "staging", "launch"),
    "waves": ("launch", "occupancy"),
}
# The same for a speed-up, where the kind differs.
_OPPOSITE = {"more-unrolled": "less-unrolled", "wider": "narrower"}
_OPPOSITE |= {"fewer-barriers": "more-barriers", "less-shared": "more-shared"}
# The counters have measured these, so the code's estimate of them adds nothing.
_MEASURED = ("bank-conflicts", "coalescing", "constant-reads", "divergence", "unknown-access")
_CERTAIN = ("launches", "kernels", "wgmma-serialized", "wgmma-pipelined")
_LEAST_EDIT = 40
_STRONG = 60


def with_measured(ranked: Sequence[Cause], profile: Profile, faster: bool) -> list[Cause]:
    """Return the causes of a change of speed, given those of the code, the likeliest first."""
    sign = -1 if faster else 1
    static = [
        cause
        for cause in ranked
        if cause.kind not in (*_MEASURED, "none", "little") and sign * cause.weight >= 0
    ]
    # What the trace, a build flag or ptxas says needs no counter to prove it.
    first = list(takewhile(lambda c: c.kind.endswith("-flag") or _is_certain(c, sign), static))
    static = static[len(first) :]
    measured = []
    for cause in profile.causes:
        if edit := next((each for each in static if _brings_about(each, cause, sign)), None):
            static.remove(edit)
            place = cause if cause.file and edit.kind != "async-wait" else edit
            text = f"{edit.text}; {cause.text}"
            measured.append(
                cause.model_copy(update={"text": text, "file": place.file, "line": place.line})
            )
        else:
            measured.append(cause)
    if not first and not (measured and measured[0].weight >= LEADS):
        text = f"no counter accounts for the {'speed-up' if faster else 'slowdown'}"
        first = [Cause(kind="none", text=text), *(c for c in ranked if c.kind == "little")]
    return [*first, *measured, *static]


def _is_certain(cause: Cause, sign: int) -> bool:
    return cause.kind in _CERTAIN and sign * cause.weight > _STRONG


def _brings_about(edit: Cause, mechanism: Cause, sign: int) -> bool:
    kind = _OPPOSITE.get(edit.kind, edit.kind) if sign < 0 else edit.kind
    is_relevant = kind == "launch" or sign * edit.weight >= _LEAST_EDIT
    return is_relevant and kind in _EDITS.get(mechanism.kind, ())
