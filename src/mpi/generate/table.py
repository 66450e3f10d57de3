"""Reads the API table: the kinds of parameter, the functions and the constants.

src/mpi/README.md describes the notation.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

KIND_FIELDS = {"c", "large", "body", "pass", "take", "give", "raises", "fortran"}
FLAGS = {"hot", "small", "unlocked", "anytime", "returns", "raises"}
FLAGS |= {"c_only", "mpich_only", "extension", "unlisted", "removed"}


class TableError(Exception):
    """A fault in the table, with its file and line."""


@dataclass
class Kind:
    """How parameters of one sort are declared, checked and converted."""

    formals: list[str]
    fields: dict[str, str]


@dataclass
class Parameter:
    name: str
    kind: Kind
    arguments: dict[str, str]  # a C expression for each of the kind's formals
    condition: str  # when the parameter is significant; empty if always

    def get(self, key: str) -> str:
        return self.kind.fields.get(key, "")

    def declaration(self, large: bool) -> str:
        template = (large and self.get("large")) or self.get("c")
        return template.format_map(self.arguments).replace("@", self.name)


@dataclass
class Function:
    stem: str  # the name without its prefix, such as Send
    chapter: str
    parameters: list[Parameter]
    flags: dict[str, str]
    call: str

    @property
    def name(self) -> str:
        prefix = (self.flags["extension"] or "MPIX") if "extension" in self.flags else "MPI"
        return f"{prefix}_{self.stem}"

    @property
    def result(self) -> str:
        return self.flags.get("returns", "int")

    def forms(self) -> list[tuple[str, bool]]:
        """The names in C, each with whether it takes large counts."""
        if "small" not in self.flags and any(p.get("large") for p in self.parameters):
            return [(self.name, False), (self.name + "_c", True)]
        return [(self.name, False)]

    def signature(self, large: bool) -> str:
        return ", ".join(p.declaration(large) for p in self.parameters) or "void"


@dataclass
class Constant:
    name: str
    type: str
    mpich: str  # empty where the ABI lacks the constant
    standard: str


def split_list(text: str) -> list[str]:
    """Splits at the commas that are outside parentheses."""
    items, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def split_call(text: str) -> tuple[str, list[str], str]:
    """Takes `word(a, b) rest` apart. The list may be absent."""
    match = re.match(r"\w+", text)
    if not match:
        raise TableError(f"expected a name at '{text}'")
    rest, depth = text[match.end() :], 0
    if not rest.startswith("("):
        return match[0], [], rest.strip()
    for index, character in enumerate(rest):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return match[0], split_list(rest[1:index]), rest[index + 1 :].strip()
    raise TableError("a parenthesis is not closed")


def substitute(text: str, words: dict[str, str]) -> str:
    """Replaces whole identifiers, but not the members of structures."""
    return re.sub(r"(?<![\w.\"])(?<!->)[A-Za-z_]\w*", lambda m: words.get(m[0], m[0]), text)


def entries(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields each unindented line, numbered, with the indented lines that follow it."""
    found: list[tuple[int, list[str]]] = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        line = line.partition("#")[0].rstrip()
        if line[:1].isspace() and found:
            found[-1][1].append(line.strip())
        elif line:
            found.append((number, [line]))
    yield from found


@dataclass
class Table:
    kinds: dict[str, Kind] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    shorthands: dict[str, str] = field(default_factory=dict)

    def read(self, path: Path) -> None:
        self.shorthands = {}
        for number, lines in entries(path):
            try:
                if lines[0].startswith("kind "):
                    self.add_kind(lines[0].removeprefix("kind "), lines[1:])
                elif lines[0].startswith("let "):
                    name, _, text = " ".join(lines).removeprefix("let ").partition("=")
                    self.shorthands[name.strip()] = substitute(text.strip(), self.shorthands)
                else:
                    self.add_function(path.stem, substitute(" ".join(lines), self.shorthands))
            except TableError as error:
                raise TableError(f"{path}:{number}: {error}") from None

    def kind(self, name: str) -> Kind:
        if name not in self.kinds:
            raise TableError(f"there is no kind '{name}'")
        return self.kinds[name]

    def add_kind(self, heading: str, lines: list[str]) -> None:
        name, formals, rest = split_call(heading)
        fields = dict(self.kind(rest.removeprefix("like ")).fields) if rest else {}
        own: dict[str, str] = {}
        for line in lines:
            key, _, value = line.partition(" ")
            if key not in KIND_FIELDS:
                raise TableError(f"'{key}' is not one of {', '.join(sorted(KIND_FIELDS))}")
            own[key] = f"{own.get(key, '')}\n{value.strip()}".strip()
        self.kinds[name] = Kind(formals, fields | own)

    def parameters(self, text: str) -> list[Parameter]:
        if text.startswith("..."):
            if text[3:] not in self.functions:
                raise TableError(f"'{text[3:]}' is not defined above")
            return self.functions[text[3:]].parameters
        text, _, condition = text.partition(" if ")
        word, arguments, name = split_call(text)
        kind = self.kind(word)
        if len(arguments) > len(kind.formals) or not re.fullmatch(r"\w*", name):
            raise TableError(f"'{text}' does not fit {word}({', '.join(kind.formals)}) NAME")
        arguments += kind.formals[len(arguments) :]
        bound = {formal: arguments[index] for index, formal in enumerate(kind.formals)}
        return [Parameter(name or word, kind, bound, condition)]

    def add_function(self, chapter: str, text: str) -> None:
        stem, items, rest = split_call(text)
        rest, _, call = rest.partition("=")
        rest, flags = rest.strip(), {}
        while rest:
            flag, values, rest = split_call(rest)
            if flag not in FLAGS:
                raise TableError(f"'{flag}' is not one of {', '.join(sorted(FLAGS))}")
            flags[flag] = ", ".join(values)
        parameters = [parameter for item in items for parameter in self.parameters(item)]
        call = call.strip() or f"mpi_{stem.lower()}"
        key = "X_" + stem if "extension" in flags else stem
        if key in self.functions:
            raise TableError(f"{stem} is already in {self.functions[key].chapter}.api")
        call += "(...)" if re.fullmatch(r"mpi_\w+|weft_\w+", call) else ""
        self.functions[key] = Function(stem, chapter, parameters, flags, call)


def read_functions(folder: Path) -> list[Function]:
    table = Table()
    for path in sorted(folder.glob("*.kinds"), key=lambda p: (p.stem != "basic", p.stem)):
        table.read(path)
    shared = table.kinds
    for path in sorted(folder.glob("*.api")):
        table.kinds = dict(shared)
        table.read(path)
    return list(table.functions.values())


def read_constants(folder: Path) -> list[Constant]:
    constants, c_type = [], "int"
    for _, (line,) in entries(folder / "constants.txt"):
        if line.startswith("["):
            c_type = line.strip("[]")
        else:
            name, mpich, standard = ("" if word == "-" else word for word in line.split())
            constants.append(Constant(name, c_type, mpich, standard))
    return constants
