"""What changed around a case's kernels: the launch, the launcher and the settings."""

from collections.abc import Iterator
from dataclasses import dataclass

from kernelwatch.explain.pair import Launched
from kernelwatch.records import Cause, Explanation
from kernelwatch.suite.cases import Variant
from kernelwatch.suite.plans import Plan


@dataclass(frozen=True)
class Built:
    """All that went into one fingerprint."""

    variant: Variant
    plan: Plan
    kernels: tuple[Launched, ...]
    host_fingerprint: str | None = None


def around(before: Built, after: Built) -> Explanation:
    return Explanation(causes=(*_launch(before, after), *_settings(before.variant, after.variant)))


def _launch(before: Built, after: Built) -> Iterator[Cause]:
    old, new = before.plan.geometry, after.plan.geometry
    changes = [
        f"{part} {_extent(getattr(old, part))} -> {_extent(getattr(new, part))}"
        for part in ("grid", "block", "cluster")
        if old and new and getattr(old, part) != getattr(new, part)
    ]
    if changes:
        yield Cause(kind="launch", text=f"the launch changed: {', '.join(changes)}")
    if before.host_fingerprint != after.host_fingerprint:
        yield Cause(kind="launcher", text="the launcher's compiled host code differs")
    if before.plan.work != after.plan.work:
        yield Cause(kind="inputs", text="the workload's buffers, scalars or declared work changed")
    elif old == new and before.plan.fingerprint != after.plan.fingerprint:
        what = "the workload" if after.plan.work else "the declared block or shared memory"
        yield Cause(kind="workload", text=f"{what} changed")
    codes = ([each.code.fingerprint for each in side.kernels] for side in (before, after))
    if next(codes) == next(codes):
        yield Cause(kind="same-code", text="the machine code is unchanged")


def _extent(dimensions: tuple[int, ...] | None) -> str:
    text = "x".join(map(str, dimensions or ["none"]))
    return text.removesuffix("x1").removesuffix("x1")


def _settings(before: Variant, after: Variant) -> Iterator[Cause]:
    old, new = map(_flags, (before, after))
    parts = [
        f"{verb} {' '.join(only)}"
        for verb, own, other in (("gained", new, old), ("lost", old, new))
        if (only := [each for each in own if each not in other])
    ]
    if parts:
        yield Cause(kind="settings", text=f"the build {' and '.join(parts)}"[:300])
    if before.command and after.command and before.command.script != after.command.script:
        yield Cause(kind="settings", text="the build command changed")


def _flags(variant: Variant) -> list[str]:
    variables = map("=".join, variant.command.variables if variant.command else ())
    pinned = [f"NVRTC {variant.nvrtc}"] if variant.nvrtc else []
    return [*pinned, *variant.headers, *variant.options, *variables]
