"""kernelwatch.yaml. It is optional, and every key has a default."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from kernelwatch import yaml_file
from kernelwatch.stats.stopping import Goal
from kernelwatch.yaml_file import Architectures, Section

FILE = "kernelwatch.yaml"
Percent = Annotated[
    float, BeforeValidator(lambda value: str(value).removesuffix("%")), Field(gt=0, le=100)
]


class Thresholds(Section):
    """The least change of each metric that gets an issue."""

    throughput_percent: Percent = 1
    short_throughput_percent: Percent = 3
    register_steps: PositiveInt = 1
    occupancy_warps: PositiveInt = 1
    spill_bytes: PositiveInt = 1

    def goal(self, among: int = 1) -> Goal:
        return Goal(self.throughput_percent / 100, self.short_throughput_percent / 100, among)


class Config(Section):
    architectures: Architectures = ("sm_80", "sm_89", "sm_90")
    thresholds: Thresholds = Thresholds()
    case_thresholds: dict[str, Thresholds] = Field(default_factory=dict)
    tracker: Literal["local"] = "local"
    wheels: str | None = None

    def thresholds_for(self, case: str) -> Thresholds:
        """The general thresholds under every matching pattern's, the last one on top."""
        result = self.thresholds
        for pattern, special in self.case_thresholds.items():
            if fnmatchcase(case, pattern):
                result = result.model_copy(update=special.model_dump(exclude_unset=True))
        return result


def load_config(root: Path) -> Config:
    if not (root / FILE).exists():
        return Config()
    return yaml_file.load(
        root / FILE, Config, FILE, "Correct it, or remove the key for its default."
    )
