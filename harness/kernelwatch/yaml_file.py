"""YAML that people type -> a validated model, or an error with its file and line."""

import difflib
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from kernelwatch import architectures
from kernelwatch.errors import InputError

MAX_NODES = 100_000  # after aliases are expanded
Location = tuple[str | int, ...]


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


OneOrMore = BeforeValidator(_listed)
Architectures = Annotated[
    tuple[Annotated[str, AfterValidator(architectures.checked)], ...],
    OneOrMore,
    Field(min_length=1),
]


class Section(BaseModel):
    """A YAML mapping with known keys. A key with nothing after it counts as absent."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return {} if data is None else data
        for key in data:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = f"did you mean '{close[0]}'?" if close else ""
                hint = hint or f"the keys here are {', '.join(cls.model_fields)}"
                context = {"key": key, "hint": hint}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'; {hint}", context)
        return {key: value for key, value in data.items() if value is not None}


Model = TypeVar("Model", bound=Section)


class _Reader:
    """Keeps every scalar as typed, so that `on`, `no` and `3.10` stay names."""

    def __init__(self) -> None:
        self.lines: dict[Location, int] = {(): 1}
        self._budget = MAX_NODES

    def plain(self, node: yaml.Node, at: Location = ()) -> Any:
        self._budget -= 1
        if self._budget < 0 or len(at) > 20:
            raise self._problem(node, f"over {MAX_NODES:,} values, or nested over 20 deep")
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.lines[(*at, index)] = item.start_mark.line + 1
            return [self.plain(item, (*at, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at)
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, at: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._problem(key, "a key must be a plain name")
            if key.tag.endswith(":merge"):
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._problem(key, "'<<' takes a mapping")
                    merged = self.plain(base, (*at, "<<")) | merged
            elif key.value in own:
                raise self._problem(key, f"the key '{key.value}' is repeated")
            else:
                self.lines[(*at, key.value)] = key.start_mark.line + 1
                own[key.value] = self.plain(value, (*at, key.value))
        return merged | own

    @staticmethod
    def _problem(node: yaml.Node, text: str) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=text, problem_mark=node.start_mark)

    def explain(self, error: ValidationError) -> tuple[int, str]:
        first = error.errors()[0]
        at = tuple(part for part in first["loc"] if part != "[key]")
        text = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            text, at = f"the key '{at[-1]}' is missing", at[:-1]
        elif first["type"] in ("model_type", "dict_type"):
            text = "expected `name: value` pairs"
        elif first["type"] == "tuple_type":
            text = "expected a list"
        elif first["type"] == "too_short":
            text = "expected at least one entry"
        if at:
            text = f"{'.'.join(map(str, at))}: {text}"
        if first["type"] == "unknown_key":
            at = (*at, first["ctx"]["key"])
        while at not in self.lines:
            at = at[:-1]
        return self.lines[at], text


def load(path: Path, model: type[Model], shown_as: str, mend: str) -> Model:
    reader = _Reader()
    try:
        node = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        return model.model_validate(node and reader.plain(node))
    except ValidationError as error:
        line, text = reader.explain(error)
        cause = f"{shown_as}:{line}: {text}"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        opened = error.context_mark and f" from line {error.context_mark.line + 1}"
        context = f" ({error.context}{opened or ''})" if error.context else ""
        cause = f"{shown_as}:{line}: {error.problem}{context}"
    except (yaml.YAMLError, RecursionError):
        cause = f"{shown_as}: this is not YAML in UTF-8"
    except OSError as error:
        cause = f"{shown_as}: {error.strerror}"
    raise InputError(cause, mend)
