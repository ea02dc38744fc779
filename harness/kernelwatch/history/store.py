"""The append-only records in results/<runner>/records/. The format is in docs/format.md."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from kernelwatch.errors import InputError
from kernelwatch.files import write_atomically
from kernelwatch.records import (
    WHOLE,
    Analysis,
    Explanation,
    Match,
    Measurement,
    Record,
    Rematch,
    Snapshot,
    Start,
    Stored,
)

log = logging.getLogger(__name__)

FORMAT = 1


class Store:
    """All records, read once. Every list is in the order of writing."""

    def __init__(self, results: Path) -> None:
        self.results = results
        self.snapshots: dict[str, list[Snapshot]] = defaultdict(list)
        self.rematches: dict[str, list[Rematch]] = defaultdict(list)
        self.analyses: list[Analysis] = []
        self.starts: dict[str, list[Start]] = defaultdict(list)
        self.damaged: list[Path] = []
        # Most lines repeat from commit to commit. Each is parsed, and held in memory, once.
        self._parsed: dict[bytes, Measurement] = {}
        records = filter(None, map(self._read, sorted(results.glob("*/records/*.jsonl"))))
        for record in sorted(records, key=lambda record: record.written):
            self._index(record)

    def add(self, record: Snapshot | Rematch | Analysis | Start) -> None:
        rows: Sequence[Record] = ()
        if isinstance(record, Snapshot):
            rows = record.measurements
        elif isinstance(record, Rematch):
            rows = record.matches
        elif isinstance(record, Analysis):
            rows = record.explanations
        kind = type(record).__name__.lower()
        head = record.model_dump(mode="json", exclude={"measurements", "matches", "explanations"})
        if record.runner.gpu and not record.runner.gpu.card:
            del head["runner"]["gpu"]["card"]
        if isinstance(record, Snapshot) and record.shard == WHOLE:
            del head["shard"]
        lines = [
            json.dumps({"format": FORMAT, "kind": kind, "rows": len(rows), **head}),
            *(row.model_dump_json(exclude_defaults=True) for row in rows),
        ]
        stem = f"{record.commit.hash[:12]}-{record.toolchain.id}-{record.run}"
        folder = self.results / record.runner.id / "records"
        # A run may come back to a commit, as it does to check for a creep.
        paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.{kind}.jsonl" for n in count(1))
        path = next(each for each in paths if not each.exists())
        write_atomically(path, "\n".join(lines) + "\n")
        self._index(record)

    def _index(self, record: Stored) -> None:
        if isinstance(record, Snapshot):
            self.snapshots[record.runner.id].append(record)
        elif isinstance(record, Rematch):
            self.rematches[record.runner.id].append(record)
        elif isinstance(record, Analysis):
            self.analyses.append(record)
        elif isinstance(record, Start):
            self.starts[record.runner.id].append(record)

    def _read(self, path: Path) -> Stored | None:
        try:
            first, *rows = path.read_bytes().splitlines()
            head = json.loads(first)
            if head["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {head['format']}; this kernelwatch reads up to {FORMAT}.",
                    "Upgrade kernelwatch.",
                )
            if len(rows) != head["rows"]:
                raise ValueError("lines are missing")
            match head["kind"]:
                case "snapshot":
                    return Snapshot(**head, measurements=tuple(map(self._measurement, rows)))
                case "rematch":
                    return Rematch(**head, matches=tuple(map(Match.model_validate_json, rows)))
                case "analysis":
                    explanations = tuple(map(Explanation.model_validate_json, rows))
                    return Analysis(**head, explanations=explanations)
                case "start":
                    return Start(**head)
        except (ValueError, KeyError, TypeError):
            self.damaged.append(path)
            log.warning("Skipping the damaged record %s. Restore it from git, or delete it.", path)
        return None  # an unknown kind is a later release's addition

    def _measurement(self, line: bytes) -> Measurement:
        if line not in self._parsed:
            self._parsed[line] = Measurement.model_validate_json(line)
        return self._parsed[line]
