"""Reads the API table: the kinds of parameter, the functions and the constants.

src/mpi/README.md describes the notation.
"""

import re
from pathlib import Path
from typing import Dict, List, NamedTuple, Tuple

KIND_FIELDS = {"c", "large", "body", "pass", "take", "also", "give", "raises", "fortran"}
KIND_FIELDS |= {"intent"}
FLAGS = {"hot", "small", "unlocked", "anytime", "returns", "raises", "collective", "typedef"}
FLAGS |= {"c_only", "mpich_only", "extension", "unlisted", "removed", "openmpi"}


class TableError(Exception):
    """A fault in the table, with its file and line."""


class Kind(NamedTuple):
    """How parameters of one sort are declared, checked and converted."""

    formals: List[str]
    fields: Dict[str, str]


class Parameter(NamedTuple):
    name: str
    kind: Kind
    arguments: Dict[str, str]  # a C expression for each of the kind's formals
    condition: str  # when the parameter is significant; empty if always

    def get(self, key: str) -> str:
        return self.kind.fields.get(key, "")

    def declaration(self, large: bool) -> str:
        template = (large and self.get("large")) or self.get("c")
        return template.format_map(self.arguments).replace("@", self.name)


class Function(NamedTuple):
    """One form of a function: a line of the table gives two if there is one for large counts."""

    name: str
    large: bool
    chapter: str
    parameters: List[Parameter]
    flags: Dict[str, str]
    call: str

    @property
    def result(self) -> str:
        return self.flags.get("returns", "int")

    @property
    def for_tools(self) -> bool:
        return self.name.startswith("MPI_T_")

    @property
    def signature(self) -> str:
        return ", ".join(p.declaration(self.large) for p in self.parameters) or "void"


class Constant(NamedTuple):
    name: str
    type: str
    mpich: str  # empty where the ABI lacks the constant
    standard: str
    meaning: str


def split(text: str, separator: str) -> List[str]:
    """Splits at the separators that are outside parentheses."""
    items, depth = [""], 0
    for character in text:
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        if character == separator and depth == 0:
            items.append("")
        else:
            items[-1] += character
    if depth:
        raise TableError("the parentheses do not match")
    return [item.strip() for item in items if item.strip()]


def split_call(text: str) -> Tuple[str, List[str]]:
    """Takes `word(a, b)` apart. The list may be absent."""
    match = re.fullmatch(r"(\w+)(?:\((.*)\))?", text)
    if not match:
        raise TableError(f"expected a name at '{text}'")
    return match[1], split(match[2] or "", ",")


def substitute(text: str, words: Dict[str, str]) -> str:
    """Replaces whole identifiers, but not the members of structures."""
    return re.sub(r"(?<![\w.\"])(?<!->)[A-Za-z_]\w*", lambda m: words.get(m[0], m[0]), text)


def spell(text: str, name: str) -> str:
    """Fills in the placeholders for one of the names after `for`."""
    handle = "Datatype" if name == "Type" else name
    engine = "weft_window" if name == "Win" else f"weft_{name.lower()}"
    words = {"Name": name, "name": name.lower(), "NAME": name.upper()}
    words.update({"Handle": f"MPI_{handle}", "handle": handle.lower()})
    words.update(
        {"null": f"MPI_{handle.upper()}_NULL", "object": engine, "table": f"{engine}_table"}
    )
    return re.sub(r"<(\w+)>", lambda match: words.get(match[1], match[0]), text)


def entries(path: Path) -> List[Tuple[int, List[str]]]:
    """Each unindented line, numbered, with the indented lines that follow it."""
    found: List[Tuple[int, List[str]]] = []
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        line = line.partition("#")[0].rstrip()
        if line[:1].isspace() and found:
            found[-1][1].append(line.strip())
        elif line:
            found.append((number, [line]))
    return found


class Table:
    def __init__(self, folder: Path) -> None:
        self.kinds: Dict[str, Kind] = {}
        self.functions: Dict[str, Function] = {}
        shorthands: Dict[str, str] = {}
        for path in sorted(folder.glob("*.kinds"), key=lambda p: (p.stem != "basic", p.stem)):
            self.read(path, shorthands)
        shared = self.kinds
        for path in sorted(folder.glob("*.api")):
            self.kinds = dict(shared)
            self.read(path, dict(shorthands))

    def read(self, path: Path, shorthands: Dict[str, str]) -> None:
        names = [""]
        for number, lines in entries(path):
            text = re.sub(r",\n", ", ", "\n".join(lines))
            word, *rest = text.split()
            try:
                if word == "for":
                    names = rest
                elif word == "let":
                    shorthands[rest[0]] = substitute(" ".join(rest[2:]), shorthands)
                elif word == "kind":
                    for spelt in dict.fromkeys(spell(text, name) for name in names):
                        self.add_kind(*spelt.splitlines())
                else:
                    text = substitute(" ".join(lines), shorthands)
                    for spelt in dict.fromkeys(spell(text, name) for name in names):
                        self.add_function(path.stem, spelt)
            except TableError as error:
                raise TableError(f"{path}:{number}: {error}") from None

    def kind(self, name: str) -> Kind:
        if name not in self.kinds:
            raise TableError(f"there is no kind '{name}'")
        return self.kinds[name]

    def add_kind(self, heading: str, *lines: str) -> None:
        declared, _, parent = heading[len("kind ") :].partition(" like ")
        own: Dict[str, str] = {}
        for line in lines:
            key, _, value = line.partition(" ")
            if key not in KIND_FIELDS:
                raise TableError(f"'{key}' is not one of {', '.join(sorted(KIND_FIELDS))}")
            own[key] = f"{own.get(key, '')}\n{value.strip()}".strip()
        fields = {**self.kind(parent).fields, **own} if parent else own
        fields["take"] = f"{fields.get('take', '')}\n{fields.pop('also', '')}".strip()
        name, formals = split_call(declared)
        self.kinds[name] = Kind(formals, fields)

    def parameters(self, text: str) -> List[Parameter]:
        if text.startswith("..."):
            if f"MPI_{text[3:]}" not in self.functions:
                raise TableError(f"'{text[3:]}' is not defined above")
            return self.functions[f"MPI_{text[3:]}"].parameters
        text, _, condition = text.partition(" if ")
        applied, *names = split(text, " ")
        word, arguments = split_call(applied)
        kind = self.kind(word)
        if len(arguments) > len(kind.formals) or not re.fullmatch(r"\w*", " ".join(names)):
            raise TableError(f"'{text}' does not fit {word}({', '.join(kind.formals)}) NAME")
        arguments += kind.formals[len(arguments) :]
        bound = dict(zip(kind.formals, arguments))
        return [Parameter(names[0] if names else word, kind, bound, condition)]

    def add_function(self, chapter: str, text: str) -> None:
        heading, _, call = text.partition(" = ")
        declared, *words = split(heading, " ")
        stem, items = split_call(declared)
        flags = {flag: ", ".join(values) for flag, values in map(split_call, words)}
        for flag in flags.keys() - FLAGS:
            raise TableError(f"'{flag}' is not one of {', '.join(sorted(FLAGS))}")
        parameters = [parameter for item in items for parameter in self.parameters(item)]
        call = call or f"mpi_{stem.lower()}"
        is_bare_name = re.fullmatch(r"mpi_\w+|weft_\w+", call)
        if is_bare_name:
            call += "(...)"
        prefix = flags.get("extension", "MPI") or "MPIX"
        forms = {f"{prefix}_{stem}": False}
        if "small" not in flags and any(p.get("large") for p in parameters):
            forms[f"{prefix}_{stem}_c"] = True
        blocking = call.replace("...", "..., FORM") if "collective" in flags else call
        blocking = substitute(blocking, {"FORM": "BLOCKING, NULL"})
        for name, large in forms.items():
            if name in self.functions:
                raise TableError(f"{stem} is already in {self.functions[name].chapter}.api")
            self.functions[name] = Function(name, large, chapter, parameters, flags, blocking)
        if "collective" in flags:
            started = f"I{stem.lower()}(...{stem}, started request)"
            persistent = f"{stem}_init(...{stem}, hints info, new_request request)"
            for variant, form in (started, "request"), (persistent, "info, request"):
                self.add_function(chapter, f"{variant} = {substitute(call, {'FORM': form})}")


def read_constants(folder: Path) -> List[Constant]:
    constants, c_type = [], "int"
    for _, (line, *run) in entries(folder / "constants.txt"):
        if line.startswith("["):
            c_type = line.strip("[]")
            continue
        name, *values = line.split()
        for step, ending in enumerate(" ".join(run).split() or [""]):
            mpich, standard = (advance(value, step) for value in values[:2])
            meaning = " ".join(values[2:])
            constants.append(Constant(name.replace("*", ending), c_type, mpich, standard, meaning))
    return constants


def advance(value: str, step: int) -> str:
    if value == "-":
        return ""
    return str(int(value) + step) if step else value
