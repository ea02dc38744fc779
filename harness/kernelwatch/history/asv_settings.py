"""A project's asv.conf.json, which may have comments."""

from pathlib import Path
from typing import Any

from asv import util

from kernelwatch.errors import InputError


def asv_settings(root: Path) -> dict[str, Any]:
    if not (root / "asv.conf.json").exists():
        return {}
    try:
        settings = util.load_json(str(root / "asv.conf.json"), js_comments=True)
    except util.UserError as error:
        raise InputError(
            str(error), "Correct it, or delete it and run `kernelwatch init`."
        ) from None
    return settings if isinstance(settings, dict) else {}
