"""What every record builds on."""

import hashlib
import json
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict


def digest(*parts: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def case_id(family: str, values: Mapping[str, str], size: str) -> str:
    """`family/axis=value,.../size`, axes sorted; `family/size` where there are none."""
    variant = ",".join(f"{axis}={values[axis]}" for axis in sorted(values))
    return "/".join(part for part in (family, variant, size) if part)


def parts_of(case: str) -> tuple[str, dict[str, str], str]:
    """The arguments of `case_id`."""
    family, *variant, size = case.split("/")
    settings = (each.partition("=") for part in variant for each in part.split(","))
    return family, {axis: value for axis, _, value in settings}, size


def family_of(case: str) -> str:
    return case.partition("/")[0]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)
