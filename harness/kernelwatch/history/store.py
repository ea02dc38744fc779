"""The append-only records in results/<runner>/records/."""

import logging
from collections import defaultdict
from itertools import count
from pathlib import Path

from kernelwatch.files import write_atomically
from kernelwatch.history.encoding import FORMAT, DamagedError, Parser, encode
from kernelwatch.records import Analysis, Rematch, Snapshot, Start, Stored

__all__ = ["FORMAT", "Store"]

log = logging.getLogger(__name__)


class Store:
    """All records, read once. Every list is in the order of writing."""

    def __init__(self, results: Path) -> None:
        self.results = results
        self.snapshots: dict[str, list[Snapshot]] = defaultdict(list)
        self.rematches: dict[str, list[Rematch]] = defaultdict(list)
        self.analyses: list[Analysis] = []
        self.starts: dict[str, list[Start]] = defaultdict(list)
        self.damaged: list[Path] = []
        self._parser = Parser()
        records = filter(None, map(self._read, sorted(results.glob("*/records/*.jsonl"))))
        for record in sorted(records, key=lambda record: record.written):
            self._index(record)

    def add(self, record: Snapshot | Rematch | Analysis | Start) -> None:
        kind = type(record).__name__.lower()
        stem = f"{record.commit.hash[:12]}-{record.toolchain.id}-{record.run}"
        folder = self.results / record.runner.id / "records"
        # A run may come back to a commit, as it does to check for a creep.
        paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.{kind}.jsonl" for n in count(1))
        path = next(each for each in paths if not each.exists())
        write_atomically(path, encode(record))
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
            return self._parser.parse(path.read_bytes(), str(path))
        except DamagedError:
            self.damaged.append(path)
            log.warning("Skipping the damaged record %s. Restore it from git, or delete it.", path)
            return None
