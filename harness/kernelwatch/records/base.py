"""What every record builds on."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict


def digest(*parts: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def family_of(case: str) -> str:
    return case.partition("/")[0]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)
