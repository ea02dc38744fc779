"""When a rematch has sampled enough."""

from dataclasses import dataclass

from kernelwatch.stats.interval import Estimate, fewest_rounds

SHORT_NS = 50_000
LOOKS = (16, 24, 36, 54, 81, 120)  # the numbers of rounds at which it may stop


@dataclass(frozen=True)
class Goal:
    """What a rematch has to tell apart from no change."""

    least: float = 0.01
    least_if_short: float = 0.03
    among: int = 1  # the rematches that are played together with it
    seconds: float = 2.0

    @property
    def intervals(self) -> int:
        """Each look at each case is a chance to be wrong."""
        return self.among * len(LOOKS)

    @property
    def looks(self) -> tuple[int, ...]:
        """The first is put off until there are rounds enough for any interval."""
        first = min(max(LOOKS[0], fewest_rounds(self.intervals)), LOOKS[1])
        return (first, *LOOKS[1:])

    def threshold(self, nanoseconds: float) -> float:
        return self.least_if_short if nanoseconds < SHORT_NS else self.least


def is_beyond(found: Estimate, least: float) -> bool:
    return found.high <= 1 - least or found.low >= 1 + least


def is_within(found: Estimate, least: float) -> bool:
    return 1 - least < found.low <= found.high < 1 + least


def may_stop(found: Estimate, goal: Goal, seconds_spent: float) -> bool:
    """A slow case overdraws its budget until one wild round cannot decide."""
    least = goal.threshold(found.before_ns)
    out_of_time = seconds_spent >= goal.seconds and found.borne > 0
    return is_beyond(found, least) or is_within(found, least) or out_of_time
