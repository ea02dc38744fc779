"""The mechanisms that add no work: idle multiprocessors, fewer warps, barriers and latency."""

import math
from collections.abc import Iterator

from kernelwatch.counters.launch import Launch, ratio, warps_of
from kernelwatch.counters.memory import GLOBAL_STALLS, SHARED_STALLS
from kernelwatch.counters.slowdown import Evidence, Slowdown, percent
from kernelwatch.sass import classes

_LOADS = (classes.GLOBAL_LOADS, classes.GENERIC_LOADS, classes.ASYNC_COPIES, classes.TMA)
# A mechanism, its reasons for a stall, what warps then wait for, and the classes that it is at.
_WAITS = (
    ("barriers", ("barrier",), "at barriers", (classes.BARRIERS,)),
    ("barriers", ("membar",), "at fences", (classes.FENCES,)),
    ("latency", GLOBAL_STALLS, "for global loads", _LOADS),
    ("latency", SHARED_STALLS, "for shared loads", (classes.SHARED_LOADS, classes.LDSM)),
    ("latency", ("gmma",), "for wgmma", ()),
    ("latency", ("wait",), "for the result of the instruction before", ()),
    ("instruction-cache", ("no_instruction",), "for instructions to be fetched", ()),
)
_FEWER = 0.9  # equal launches differ by less in their warps, and in their idle time
_FEW_WAVES = 8


def evidence(s: Slowdown) -> Iterator[Evidence]:
    yield from _parallelism(s)
    for kind, reasons, what, kinds in _WAITS:
        places = s.busiest_places(warps_of(*kinds))
        if kinds and not places:
            continue
        fast, slow = (
            side.stalled(reasons) * side["nanoseconds"] / 1e3 for side in (s.fast, s.slow)
        )
        text = f"waiting {what} takes {s.moved(fast, slow, 'µs of the launch')}"
        if places and places[0].at:  # stalls are not counted by line, but instructions are
            which = "the extra ones" if places[0].is_paired else "they"
            text += f"; {which} run most{places[0].at}"
        yield Evidence(kind, text, s.through_stalls(reasons), places, "runs")


def _parallelism(s: Slowdown) -> Iterator[Evidence]:
    active = min(1, ratio(s.slow.active_share, s.fast.active_share))
    warps = min(1, ratio(s.slow.warps_per_sm, s.fast.warps_per_sm)) or 1
    scale = s.slow["cycles"] / s.lost_cycles
    idle = scale * (1 - active) if active < _FEWER else 0
    thin = scale * active * (1 - warps) * s.headroom() if warps < _FEWER else 0
    resident = s.moved(s.fast.warps_per_sm, s.slow.warps_per_sm, "warps")
    is_short_of_blocks = _waves(s.slow) < 1 and s.slow["blocks"] < s.fast["blocks"]
    if is_short_of_blocks:
        blocks = s.moved(s.fast["blocks"], s.slow["blocks"], "blocks")
        text = f"the grid has {blocks}, for {s.slow.multiprocessors} SMs"
        yield Evidence(
            "waves", f"{text}: a busy SM holds {resident}" if thin else text, idle + thin
        )
        return
    if idle:
        shares = s.moved(1 - s.fast.active_share, 1 - s.slow.active_share, "of the time", percent)
        yield Evidence("waves", f"SMs are idle for {shares}: {_why_idle(s)}", idle)
    if thin:
        hidden = "more" if s.is_speed_up else "less"
        yield Evidence("occupancy", f"an SM holds {resident}, so {hidden} latency is hidden", thin)


def _waves(side: Launch) -> float:
    return ratio(side["blocks"], side.multiprocessors * side.counters.blocks_per_sm)


def _why_idle(s: Slowdown) -> str:
    blocks, sms, waves = round(s.slow["blocks"]), s.slow.multiprocessors, _waves(s.slow)
    verb = "left" if s.is_speed_up else "leave"
    per_sm = ratio(blocks, sms)
    if waves < _FEW_WAVES and waves == _waves(s.fast):  # a partial wave on both sides is no cause
        finish = "finished" if s.is_speed_up else "finish"
        return f"with the same grid and occupancy, some SMs {finish} much later than the others"
    if 1 < waves < _FEW_WAVES and waves / math.ceil(waves) < _FEWER:
        return f"{blocks:,} blocks are {waves:.2f} waves, and {verb} the last one partial"
    if 0 < per_sm < _FEW_WAVES and per_sm / math.ceil(per_sm) < _FEWER:
        return f"{blocks:,} blocks on {sms} SMs {verb} a partial last wave"
    return f"some blocks {'ran' if s.is_speed_up else 'run'} much longer than the others"
