"""A compiled variant and a case's launch -> its kernels as launched, or why they do not fit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernelwatch.explain.cases import Built
from kernelwatch.explain.pair import Launched
from kernelwatch.gpu.supervisor import Side
from kernelwatch.records import Failure, Kernel, digest
from kernelwatch.sass.host import Host
from kernelwatch.sass.names import demangled, short_name
from kernelwatch.sass.resources import Code
from kernelwatch.suite.cases import Variant
from kernelwatch.suite.plans import Plan
from kernelwatch.toolchain.compiler import Binary

DEFAULT_BLOCK = 256  # where neither the workload nor launch bounds say


@dataclass(frozen=True)
class Compiled:
    binary: Binary
    codes: tuple[Code, ...]  # the entry's, or those of all a library's kernels
    host: Host | None = None
    homes: tuple[Binary, ...] = ()  # of each code, where they lie in several

    @classmethod
    def gathered(cls, found: Iterable[tuple[Code, Binary]]) -> "Compiled":
        """A template may be in several binaries. Names, unlike symbols, hold no paths."""
        distinct = {(short_name(c.symbol, 10_000), c.fingerprint): (c, b) for c, b in found}
        codes, homes = zip(*(distinct[key] for key in sorted(distinct)), strict=True)
        return cls(homes[0], codes, homes=homes)


@dataclass(frozen=True)
class Fitted:
    fingerprint: str
    built: Built
    side: Side

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        known = self.built.variant.known_hazards

        def marked(kernel: Kernel) -> Kernel:
            hazards = (h.model_copy(update={"known": h.code in known}) for h in kernel.hazards)
            return kernel.model_copy(update={"hazards": tuple(hazards)})

        return tuple(marked(each.kernel) for each in self.built.kernels)


def readable_names(codes: Sequence[Code]) -> list[str]:
    """Short, and numbered where shortening makes two on one architecture alike."""
    seen: Counter[tuple[str, str]] = Counter()
    names = []
    for code in codes:
        seen[name := short_name(code.symbol), code.arch] += 1
        names.append(name if seen[name, code.arch] == 1 else f"{name} #{seen[name, code.arch]}")
    return names


def fit(variant: Variant, plan: Plan, arch: str, compiled: Compiled) -> Fitted | Failure:
    binary, host = compiled.binary, compiled.host
    if misfit := _misfit(plan, compiled):
        name = variant.entry or variant.launcher
        return Failure(kind="workload", message=f"{name}: {misfit}" if name else misfit)
    names = [variant.entry] if variant.entry else readable_names(compiled.codes)
    homes = compiled.homes or [binary] * len(names)
    kernels = tuple(
        Launched(
            name,
            code,
            home.path,
            *_block(plan, code),
            home.built_in,
            _declared(plan.declared.threads, code) is None,
        )
        for name, code, home in zip(names, compiled.codes, homes, strict=True)
    )
    fingerprint = digest(arch, kernels[0].code.fingerprint, plan.fingerprint)
    if not variant.entry:
        codes = [each.code.fingerprint for each in kernels]  # in the order of their names
        fingerprint = digest(arch, codes, host and host.fingerprint, plan.fingerprint)
    largest = max(compiled.codes, key=lambda code: code.registers)
    shared = None if host else kernels[0].shared_bytes
    side = Side(binary.path, largest.symbol, plan.geometry, binary.library, shared)
    return Fitted(
        fingerprint, Built(variant, plan, kernels, host.fingerprint if host else None), side
    )


def _declared(values: Mapping[str, int], code: Code) -> int | None:
    """The value of the longest key that is part of the kernel's name."""
    keys = [key for key in values if key in demangled(code.symbol)]
    return values[max(keys, key=len)] if keys else None


def _block(plan: Plan, code: Code) -> tuple[int, int]:
    """Its threads, and its bytes of dynamic shared memory."""
    threads = _declared(plan.declared.threads, code) or code.max_threads or DEFAULT_BLOCK
    shared = _declared(plan.declared.dynamic_shared_bytes, code) or 0
    return min(threads, code.max_threads or threads), shared


def _misfit(plan: Plan, compiled: Compiled) -> str | None:
    """Why this launch cannot start this code. Wrong widths would be misread silently."""
    code, geometry = compiled.codes[0], plan.geometry
    widths = (compiled.host or code).parameter_widths
    if plan.work and plan.argument_widths != widths:
        whose = (
            "launcher's parameters, less the stream," if compiled.host else "kernel's parameters"
        )
        return (
            f"the {whose} are {list(widths)} bytes wide, but the "
            f"workload's args are {list(plan.argument_widths)}"
        )
    # With no workload, a key may outlive its kernel: that must not blind the watch on the others.
    if geometry is None and plan.work:
        for key in (*plan.declared.threads, *plan.declared.dynamic_shared_bytes):
            if not any(key in demangled(each.symbol) for each in compiled.codes):
                held = ", ".join(readable_names(compiled.codes)[:5])
                return f"no kernel has '{key}' in its name; the library holds {held}"
    elif geometry and code.max_threads and geometry.threads > code.max_threads:
        return f"a block of {geometry.threads} is over the __launch_bounds__ of {code.max_threads}"
    elif geometry and code.cluster and geometry.cluster not in (None, code.cluster):
        return f"cluster={geometry.cluster} differs from the __cluster_dims__ of {code.cluster}"
    return None
