"""The parts of a cubin, a 64-bit ELF file, that resources and fingerprints are read from."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

_EM_CUDA = 190
_SYMTAB, _RELA, _NOBITS, _REL = 2, 4, 8, 9
_OBJECT, _FUNC = 1, 2
_ENTRY = 0x10  # in st_other: the function is a kernel
_SIZED = 4  # the attribute format whose value follows, with its length


class Attribute(IntEnum):
    """The EIATTR_ codes that `cuobjdump -elf` prints by name."""

    MAX_THREADS = 0x05
    REQUIRED_THREADS = 0x10
    MIN_STACK_SIZE = 0x12
    PARAMETER = 0x17
    REGISTERS = 0x2F
    CLUSTER = 0x3D
    LARGE_PARAMETER = 0x45


class Section(NamedTuple):
    name: str
    kind: int
    size: int
    link: int
    info: int
    data: bytes


class Symbol(NamedTuple):
    name: str
    kind: int
    is_kernel: bool
    section: int
    value: int
    size: int

    @property
    def is_data(self) -> bool:
        return self.kind == _OBJECT


def is_cubin(data: bytes) -> bool:
    return data[:5] == b"\x7fELF\x02" and int.from_bytes(data[18:20], "little") == _EM_CUDA


def _string(table: bytes, at: int) -> str:
    return table[at : table.index(0, at)].decode(errors="replace")


class Cubin:
    """Raises ValueError for anything but a whole cubin."""

    def __init__(self, data: bytes) -> None:
        if not is_cubin(data):
            raise ValueError("not a cubin")
        try:
            self.sections = self._read_sections(data)
            self.symbols = self._read_symbols()
        except (struct.error, IndexError, StopIteration, OverflowError) as error:
            raise ValueError("a damaged cubin") from error
        self._by_name = {section.name: section for section in self.sections}

    @staticmethod
    def _read_sections(data: bytes) -> list[Section]:
        (table,) = struct.unpack_from("<Q", data, 0x28)
        stride, count, names_at = struct.unpack_from("<HHH", data, 0x3A)
        rows = [struct.unpack_from("<IIQQQQII", data, table + i * stride) for i in range(count)]
        bodies = [b"" if row[1] == _NOBITS else data[row[4] : row[4] + row[5]] for row in rows]
        return [
            Section(_string(bodies[names_at], name), kind, size, link, info, body)
            for (name, kind, _, _, _, size, link, info), body in zip(rows, bodies, strict=True)
        ]

    def _read_symbols(self) -> list[Symbol]:
        table = next(section for section in self.sections if section.kind == _SYMTAB)
        names = self.sections[table.link].data
        return [
            Symbol(
                name=_string(names, name),
                kind=info & 0xF,
                is_kernel=info & 0xF == _FUNC and bool(other & _ENTRY) and section != 0,
                section=section,
                value=value,
                size=size,
            )
            for name, info, other, section, value, size in struct.iter_unpack("<IBBHQQ", table.data)
        ]

    @property
    def kernels(self) -> list[str]:
        return sorted(symbol.name for symbol in self.symbols if symbol.is_kernel)

    def section(self, name: str) -> Section | None:
        return self._by_name.get(name)

    def contents(self, symbol: Symbol) -> bytes:
        return self.sections[symbol.section].data[symbol.value : symbol.value + symbol.size]

    def relocations(self, target: Section) -> list[tuple[int, Symbol, int]]:
        """(offset, symbol, addend) for each address that the loader patches into `target`."""
        found = []
        for prefix, kind, layout in ((".rel", _REL, "<QII"), (".rela", _RELA, "<QIIq")):
            table = self.section(prefix + target.name)
            if table and table.kind == kind:
                for offset, _, symbol, *addend in struct.iter_unpack(layout, table.data):
                    found.append((offset, self.symbols[symbol], sum(addend)))
        return sorted(found)

    def attributes(self, kernel: str, wanted: Attribute) -> list[tuple[int, ...]]:
        """Every value of the attribute for this kernel, as 32-bit words."""
        index = next(i for i, s in enumerate(self.symbols) if s.is_kernel and s.name == kernel)
        shared = [words[1:] for words in self._values(".nv.info", wanted) if words[0] == index]
        return shared + list(self._values(f".nv.info.{kernel}", wanted))

    def _values(self, name: str, wanted: Attribute) -> Iterator[tuple[int, ...]]:
        data = section.data if (section := self.section(name)) else b""
        at = 0
        while at + 4 <= len(data):
            form, code, length = struct.unpack_from("<BBH", data, at)
            at += 4
            if form == _SIZED:
                if code == wanted:
                    yield struct.unpack_from(f"<{length // 4}I", data, at)
                at += length
