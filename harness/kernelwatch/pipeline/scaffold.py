"""The files that make a repository watchable."""

import json
from pathlib import Path

from kernelwatch.files import write_atomically
from kernelwatch.project import Project
from kernelwatch.suite.cases import read_suite

TEMPLATES = Path(__file__).parent.parent / "templates"


def copy_template(name: str, root: Path) -> dict[str, bool]:
    """For each of its files: was it written? One that exists is left alone."""
    written = {}
    for source in sorted((TEMPLATES / name).rglob("*")):
        path = source.relative_to(TEMPLATES / name)
        if source.is_file() and "__pycache__" not in path.parts:
            written[str(path)] = not (root / path).exists()
            if written[str(path)]:
                text = source.read_text().replace('"PROJECT"', json.dumps(root.name))
                write_atomically(root / path, text)
    return written


def set_up(project: Project) -> dict[str, bool]:
    project.make_state()
    written = copy_template("project", project.root)
    suite = read_suite(project.root)
    if not suite.families and not suite.broken:
        written |= copy_template("example", project.root)
    return written


def asv_settings_to_add(root: Path) -> str | None:
    """What an asv.conf.json that was there before lacks."""
    needed = json.loads((TEMPLATES / "project" / "asv.conf.json").read_text())
    if needed["plugins"][0] in (root / "asv.conf.json").read_text(errors="replace"):
        return None
    return json.dumps({key: needed[key] for key in ("plugins", "environment_type", "results_dir")})
