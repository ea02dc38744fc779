"""Writes the dashboard's files.

The data is written as scripts, because a page opened from disk may not call fetch(). The scripts
and styles (except the chart library) go in a folder named for the build, so no cache mixes builds.
"""

import html
import shutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from kernelwatch.base.digest import digest
from kernelwatch.base.errors import MachineError
from kernelwatch.base.stamps import stamps
from kernelwatch.dashboard import runners
from kernelwatch.dashboard.badge import badge
from kernelwatch.dashboard.benchmark_tracks import benchmark_tracks
from kernelwatch.dashboard.case_index import CaseIndex
from kernelwatch.dashboard.changes import Changes
from kernelwatch.dashboard.kernel_tracks import KernelTracks
from kernelwatch.dashboard.notes import Note, commit_page, notes_by_place
from kernelwatch.dashboard.plain_page import explanations_page
from kernelwatch.dashboard.source import Source
from kernelwatch.dashboard.track import Track, encoded
from kernelwatch.records.metrics import STATIC_METRICS, StaticMetric

_WEB = Path(__file__).with_name("web")
_MOST_EVENTS = 4  # on the overview


def _library() -> Path:
    """Return the path of plotly.min.js, without importing plotly, whose Python is not used."""
    spec = find_spec("plotly")
    path = Path(spec.origin).with_name("package_data") if spec and spec.origin else None
    if not path or not (path / "plotly.min.js").is_file():
        raise MachineError(
            "The chart library, plotly.min.js, is not installed.",
            "Run `pip install plotly` in kernelwatch's environment. "
            "The previous site is unchanged.",
        )
    return path / "plotly.min.js"


def version() -> str:
    """Return a hash that changes with the code that builds a site."""
    package = _WEB.parent.parent
    return digest(stamps(package, ".py"), stamps(_WEB), _library().stat().st_size)


def write(source: Source, site: Path, build: str) -> None:
    """Write the dashboard into the draft folder `site`. `build` is a hash of all its inputs."""
    folder = site / f"build-{build[:12]}"
    folder.mkdir()
    library = f"plotly-{digest(_library().stat().st_size)[:8]}.min.js"
    shutil.copyfile(_library(), site / library)
    kernels = KernelTracks(source)
    notes = notes_by_place(source, kernels.edits)
    overview = _write_data(source, kernels.tracks + benchmark_tracks(source), notes, folder)
    _put(folder, "overview", overview | {"library": library})
    scripts = sorted(_WEB.glob("*.js"), key=lambda path: (path.stem == "main", path.stem))
    _write(folder / "app.js", f'"use strict";\n(() => {{\n{_joined(scripts)}}})();\n')
    _write(folder / "style.css", _joined(sorted(_WEB.glob("*.css"))))
    page = Template(_joined([_WEB / "index.html"]))
    title = html.escape(str(source.looks["project"]))
    _write(site / "index.html", page.substitute(project=title, build=folder.name))
    _write(site / "latest.js", f'kernelwatch.latest("{folder.name}");\n')
    _write(site / "badge.svg", badge(overview["counts"]["open"], source.is_empty))
    _write(site / "explanations.html", explanations_page(source, notes))


def _joined(paths: Sequence[Path]) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", errors="replace")


def _put(folder: Path, name: str, data: object) -> None:
    text = data if isinstance(data, bytes) else encoded(data)
    (folder / f"{name}.js").write_bytes(b'kernelwatch.receive("%s",%s);\n' % (name.encode(), text))


def _write_data(
    source: Source, tracks: Sequence[Track], notes: Mapping[int, Sequence[Note]], folder: Path
) -> dict[str, Any]:
    """Write the data files, and return the overview, which is all that the first page loads."""
    machines, events = runners.runners(source, tracks), runners.events(source)
    replaced = {row["id"] for row in machines if row.get("replacedBy")}
    index, changes = CaseIndex(tracks, notes, replaced), Changes(source.commits, notes)
    for place, commit_notes in notes.items():
        _put(folder, f"commit-{place}", commit_page(commit_notes))
    for number, bundle in enumerate(index.bundles()):
        _put(folder, f"tracks-{number}", bundle)
    measured = source.recorded.union(source.history.dates)
    toolchains = {snapshot.toolchain.id: snapshot.toolchain for snapshot in source.snapshots}
    history = {
        "commits": [(c.hash, c.date, c.author, c.subject) for c in source.commits],
        "unmeasured": [at for at, c in enumerate(source.commits) if c.hash not in measured],
        "noted": sorted(notes),
        "events": events,
        "toolchains": {key: str(toolchain) for key, toolchain in toolchains.items()},
    }
    _put(folder, "history", history)
    _put(folder, "cases", index.rows)
    _put(folder, "changes", changes.entries)
    return {
        "project": str(source.looks["project"]),
        "commitAddress": source.commit_address,
        "hasAsv": source.has_asv,
        "knowsIssues": source.ledger is not None,
        "metrics": list(map(_metric, STATIC_METRICS.values())),
        "commits": sum(commit.hash in measured for commit in source.commits),
        "offMainline": source.off_mainline,
        "counts": changes.counts,
        "open": changes.worst_open,
        "improved": changes.recent_gains,
        "unusedAcceptances": [entry.commit for entry in source.unused_acceptances],
        "runners": machines,
        "events": events[:_MOST_EVENTS],
        "families": index.families(),
    }


def _metric(metric: StaticMetric) -> dict[str, object]:
    """Describe a static metric for web/metrics.js."""
    labels = {"name": metric.name, "title": metric.title, "unit": metric.unit}
    return {**labels, "lowerIsBetter": metric.lower_is_better, "hasRule": bool(metric.rule)}
