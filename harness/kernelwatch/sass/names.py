"""Mangled C++ names -> one line that a person reads."""

import re
from dataclasses import dataclass, field

import pycxxfilt

WIDTH = 120
# _ZN7cutlass13device_kernelI...
_MANGLED = re.compile(r"\b_Z\w+")
# (cute::SM90::GMMA::Major)0        cutlass::gemm::        (anonymous namespace)::
_NOISE = re.compile(
    r"\([\w:]+\)(?=-?\d)|\(anonymous namespace\)::|\b\w+::|^void |(?<=\d)u?l{0,2}\b"
)


@dataclass
class _Term:
    """`text<arguments>`, and then whatever follows the bracket."""

    text: str = ""
    arguments: "list[_Term] | None" = None
    rest: "list[_Term]" = field(default_factory=list)
    shown: int = 0  # how many of its arguments there is room for

    def __str__(self) -> str:
        inside = ""
        if self.arguments is not None:
            hidden = ["..."] if self.shown < len(self.arguments) else []
            inside = f"<{', '.join([*map(str, self.arguments[: self.shown]), *hidden])}>"
        return self.text + inside + "".join(map(str, self.rest))


def demangled(symbol: str) -> str:
    try:
        return (symbol.startswith("_Z") and pycxxfilt.demangle(symbol)) or symbol
    except ValueError:
        return symbol


def short_name(symbol: str, width: int = WIDTH) -> str:
    """The whole name, less its parameters, where that fits; else no namespaces and fewer arguments.

    Leading arguments say most, so each template shows its first before any shows its second.
    """
    name = _without_parameters(demangled(symbol)).removeprefix("void ")
    name = name.replace("(anonymous namespace)::", "")
    if len(name) <= width:
        return name
    root = _parse(_in_cute_notation(_NOISE.sub("", name)))
    waiting = [(0, root)]
    while waiting:
        rank, term = waiting.pop(min(range(len(waiting)), key=lambda at: waiting[at][0]))
        if term.arguments and term.shown < len(term.arguments):
            term.shown += 1
            if len(str(root)) > width:
                term.shown -= 1
            else:
                waiting += [(rank + 1, term), (rank, term.arguments[term.shown - 1])]
    text = str(root)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def shorten_names(text: str) -> str:
    """For a compiler's message."""
    return _MANGLED.sub(lambda found: short_name(found[0]), text)


def _without_parameters(name: str) -> str:
    depth = 0
    for at in range(len(name) - 1, 0, -1) if name.endswith(")") else ():
        depth += (name[at] == ")") - (name[at] == "(")
        if depth == 0:
            return name[:at]
    return name


def _in_cute_notation(name: str) -> str:
    """tuple<C<128>, C<256>, C<64>> is 128x256x64, and tuple<int, int, int> says nothing."""
    name = re.sub(r"\bC<(-?\d+)>", r"\1", name)
    name = re.sub(r"\btuple<(\d+(?:, \d+)+)>", lambda found: found[1].replace(", ", "x"), name)
    return re.sub(r"\btuple<int(, int)*>, ", "", name)


def _parse(name: str) -> _Term:
    root = current = _Term()
    open_terms: list[_Term] = []
    for token in re.split(r"(<|>|, )", name):
        if token == "<":
            if current.arguments is not None:  # A<x>::B<y>
                later = _Term()
                current.rest.append(later)
                current = later
            open_terms.append(current)
            current = _Term()
            open_terms[-1].arguments = [current]
        elif token == ", " and open_terms:
            (open_terms[-1].arguments or []).append(current := _Term())
        elif token == ">" and open_terms:
            current = open_terms.pop()
        elif current.arguments is None:
            current.text += token
        elif token:
            current.rest.append(_Term(token))
    return root
