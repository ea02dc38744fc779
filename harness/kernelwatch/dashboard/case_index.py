"""Lists the families and their cases for the overview and the search."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from kernelwatch.base.grouping import grouped
from kernelwatch.dashboard.notes import STATES, Note
from kernelwatch.dashboard.track import LEAD_METRIC, Track, encoded

_MOST_BUNDLED = 32  # cases in each data file
_BUNDLE_BYTES = 1 << 20  # a file of this size takes no further case
_SHOWN = 5  # cases of each family on the overview
_MOST_SHOWN = 800  # cases on the whole overview; beyond that, each family shows fewer
Row = dict[str, Any]  # one case on one runner


class CaseIndex:
    def __init__(
        self,
        tracks: Sequence[Track],
        notes: Mapping[int, Sequence[Note]],
        replaced: Container[object],
    ) -> None:
        """`replaced` has the runners whose machines now have another GPU."""
        findings = (n for place in sorted(notes) for n in notes[place] if n.state != "edit")
        self._notes = grouped(findings, lambda note: note.case)
        self._cases = grouped(
            sorted(tracks, key=partial(_order, replaced)), lambda track: track.case
        )
        self._bundles = _bundled(self._cases)
        self.rows = [
            self._row(track, number)
            for number, names in enumerate(self._bundles)
            for name in names
            for track in self._cases[name]
        ]

    def _row(self, track: Track, bundle: int) -> Row:
        notes = (*self._notes.get(track.case, ()), *self._notes.get(track.family, ()))
        # A runner that is behind has not reached the later commits' findings.
        reached = (note for note in notes if note.place <= track.last)
        states = {note.state for note in reached if note.runner in (None, track.runner)}
        return {
            "case": track.case,
            "family": track.family,
            "runner": track.runner,
            "unit": track.unit,
            "trend": track.trend,
            "states": sorted(states, key=STATES.index),
            "removed": track.removed,
            "failing": track.failing,
            "bundle": bundle,
        } | ({"former": track.former} if track.former else {})

    def bundles(self) -> Iterator[bytes]:
        """Yield the JSON of each data file."""
        for names in self._bundles:
            tracks = [track for name in names for track in self._cases[name]]
            noted = dict.fromkeys(name for track in tracks for name in (track.case, track.family))
            notes = [note.to_json() for name in noted for note in self._notes.get(name, ())]
            joined = b",".join(map(_track_json, tracks))
            yield b'{"tracks":[%s],"notes":%s}' % (joined, encoded(notes))

    def families(self) -> list[dict[str, object]]:
        """Return the overview's families. One that never loaded has findings, but no cases."""
        by_family: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in sorted(self.rows, key=lambda row: "open" not in row["states"]):
            by_family[row["family"]].setdefault(row["case"], row)
        notes = (note for name in self._notes.keys() - self._cases for note in self._notes[name])
        broken = {note.case: note for note in notes if note.state in ("open", "accepted")}
        names = sorted(by_family.keys() | broken.keys())
        most = min(_SHOWN, _MOST_SHOWN // max(1, len(names)))
        return [_family(name, by_family[name].values(), broken.get(name), most) for name in names]


def _bundled(cases: Mapping[str, Sequence[Track]]) -> list[list[str]]:
    bundles: list[list[str]] = []
    size = 0
    for name, tracks in cases.items():
        if not bundles or len(bundles[-1]) == _MOST_BUNDLED or size >= _BUNDLE_BYTES:
            bundles.append([])
            size = 0
        bundles[-1].append(name)
        size += sum(track.data.size for track in tracks)
    return bundles


def _family(name: str, cases: Iterable[Row], broken: Note | None, most: int) -> dict[str, object]:
    rows = [row for row in cases if not row["removed"]]
    troubled = [row for row in rows if "open" in row["states"] or row["failing"]]
    healthy = [row for row in rows if "open" not in row["states"] and not row["failing"]]
    return {
        "name": name,
        "cases": len(rows),
        "open": sum("open" in row["states"] for row in rows),
        "broken": broken.to_json() if broken else None,
        "rows": troubled[:most] + _spread(healthy, most - len(troubled)),
    }


def _spread(rows: list[Row], count: int) -> list[Row]:
    """Return `count` evenly spaced rows, since neighbouring cases differ little."""
    count = min(count, len(rows))
    return [rows[index * len(rows) // count] for index in range(count)]


def _order(replaced: Container[object], track: Track) -> tuple[str, str, bool, bool, int, str]:
    """Put first the track that is timed, by a present runner, and at the newest commit."""
    is_untimed, is_replaced = track.unit == LEAD_METRIC.unit, track.runner in replaced
    return track.family, track.case, is_untimed, is_replaced, -track.last, track.runner


def _track_json(track: Track) -> bytes:
    about = {
        "case": track.case,
        "family": track.family,
        "group": track.group,
        "axes": track.axes,
        "runner": track.runner,
        "unit": track.unit,
        "higherIsBetter": track.higher_is_better,
        "removed": track.removed,
    }
    return encoded(about).removesuffix(b"}") + b"," + track.data.read().removeprefix(b"{")
