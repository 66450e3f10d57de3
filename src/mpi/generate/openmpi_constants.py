"""Writes Open MPI's predefined objects, and the conversions of its constants."""

from typing import Dict, List

from c_binding import BANNER, block
from openmpi_view import Constants
from table import Constant

NO_SUCH_BIT = 1 << 30


def switch(name: str, cases: Dict[int, int]) -> str:
    lines = [f"case {old}: return {new};" for old, new in cases.items() if old != new]
    body = ["switch (value) {", *lines, "default: return value;", "}"]
    if all(old < 0 for old in cases):  # as for ranks and tags, which every message converts
        body.insert(0, "if (weft_likely(value >= 0)) return value;")
    return block(f"static inline int64_t {name}(int64_t value)", body)


def bit_by_bit(name: str, cases: Dict[int, int]) -> str:
    terms = [f"(value & {old} ? {new} : 0)" for old, new in cases.items()]
    terms.append(f"(value & ~{sum(cases)} ? {NO_SUCH_BIT} : 0)")
    return block(f"static inline int {name}(int value)", [f"return {' | '.join(terms)};"])


def conversions(family: str, theirs: Dict[str, int], standard: Dict[str, int]) -> str:
    outward = {standard[name]: value for name, value in theirs.items()}
    inward = {value: standard[name] for name, value in theirs.items()}
    if family.endswith("_bits"):
        text = bit_by_bit(f"weft_openmpi_{family}_in", inward)
        return text + bit_by_bit(f"weft_openmpi_{family}_out", outward)
    # A value that means nothing to Open MPI must not come to mean something.
    inward.update(zip(sorted(outward.keys() - inward), sorted(inward.keys() - outward)))
    text = switch(f"weft_openmpi_{family}_in", inward)
    return text + switch(f"weft_openmpi_{family}_out", outward)


def sizes(constants: Constants) -> Dict[str, int]:
    return {symbol: handle.size for handle in constants.handles for symbol in handle.symbols}


def header(constants: Constants, native: List[Constant]) -> str:
    integers = (k for k in native if k.standard and k.type in ("int", "MPI_Offset"))
    standard = {k.name: int(k.standard, 0) for k in integers}
    text = BANNER + "#pragma once\n"
    for family, values in constants.families.items():
        if family == "other":
            text += "".join(f"#define OPEN{name} ({value})\n" for name, value in values.items())
        else:
            text += conversions(family, values, standard)
    text += "".join(f"WEFT_EXPORT extern char {symbol}[];\n" for symbol in sizes(constants))
    text += "".join(f"#define OPEN{h.name} ((void *){h.symbols[0]})\n" for h in constants.handles)
    rows = (
        f"X({handle.type[4:]}, {handle.name}, {handle.fortran}, {symbol})"
        for handle in constants.handles
        for symbol in handle.symbols
    )
    return text + "#define WEFT_OPENMPI_PREDEFINED(X) " + " \\\n    ".join(rows) + "\n"


def objects(constants: Constants) -> str:
    """They have a file to themselves, so that all uses go to the copies that a program takes."""
    attributes = '__attribute__((visibility("default"), aligned(32)))'
    defined = (f"{attributes} char {name}[{size}];\n" for name, size in sizes(constants).items())
    return BANNER + "".join(defined)
