"""A scratch repository with a short, eventful history. The nightlies find what they find."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernelwatch.errors import InputError
from kernelwatch.git import git
from kernelwatch.pipeline.nightly import Night, nightly
from kernelwatch.pipeline.runner import UNNAMED
from kernelwatch.pipeline.scaffold import copy_template
from kernelwatch.project import Project


@dataclass(frozen=True)
class Edit:
    subject: str
    file: str
    old: str
    new: str


_COPY, _SMOOTH = "kernels/copy/copy.cu", "kernels/smooth/smooth.cu"
EDITS = (
    Edit(
        "Explain the copy in a comment",
        _COPY,
        'extern "C"',
        "// Each thread moves four adjacent floats.\n// The buffers must be 16-byte aligned.\n"
        'extern "C"',
    ),
    Edit(
        "Copy floats one at a time",
        _COPY,
        "*reinterpret_cast<float4*>(out + first) = *reinterpret_cast<float4 const*>(in + first);",
        "for (int i = 0; i < 4; ++i) out[first + i] = in[first + i];",
    ),
    Edit("Keep 64 partial sums", _SMOOTH, "kSums = 8;", "kSums = 64;"),
    Edit("Go back to 8 partial sums", _SMOOTH, "kSums = 64;", "kSums = 8;"),
)


def _commit(root: Path, subject: str) -> None:
    who = {"NAME": "kernelwatch demo", "EMAIL": "demo@kernelwatch.invalid"}
    variables = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
    git(root, "add", "--all", "--force", "--", ".", ":!results", ":!.kernelwatch")
    plain = ["-c", "commit.gpgSign=false", "-c", "core.hooksPath=/dev/null"]
    git(root, *plain, "commit", "--quiet", "--message", subject, **variables)


def play(root: Path) -> Iterator[Night]:
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise InputError(f"{root} is not an empty folder.", "Name a new one, or none.")
    root.mkdir(parents=True, exist_ok=True)
    git(root, "init", "--quiet")
    copy_template("project", root)
    copy_template("demo", root)
    _commit(root, "Add a copy and a smoothing kernel")
    yield nightly(Project(root), UNNAMED)
    for edit in EDITS:
        file = root / edit.file
        file.write_text(file.read_text().replace(edit.old, edit.new))
        _commit(root, edit.subject)
        yield nightly(Project(root), UNNAMED)
