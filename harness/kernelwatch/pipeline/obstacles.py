"""What keeps a machine from building a case, which is then neither sound nor broken there."""

from kernelwatch.frameworks import known
from kernelwatch.suite.cases import Variant
from kernelwatch.toolchain.compiler import Compiler

# How the reasons begin that nothing installed will change.
LASTING = ("NVRTC ", "the submodule ", "as borrowed")


def obstacle(compiler: Compiler, variant: Variant) -> str | None:
    if variant.framework:
        return known.why_missing(variant.framework)
    return compiler.why_no_launchers if variant.launcher else None


def is_lifted(compiler: Compiler, reason: str) -> bool:
    """Whether what a case was once skipped for has been installed since."""
    for name in known.KNOWN:
        if reason == known.absence(name):
            return bool(known.version(name))
    return not reason.startswith(LASTING) and not compiler.why_no_launchers
