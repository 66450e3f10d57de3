"""Writes mpif.h and the parts of the mpi and mpi_f08 modules that follow from the table.

The names of modules and of their procedures are those in MPICH's library, since they are symbols.
"""

import re
import textwrap
from collections import defaultdict
from itertools import product
from typing import Dict, List

from fortran_view import HANDLES, Argument, Procedure, procedures
from table import Constant, Function

BANNER = "! Generated from the tables in src/mpi/api.\n"
WIDE = {
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
    "double": "double precision",
}
SIZED = {"character": "character", "logical": "logical"}
SIZED.update({f"xint{bits}": f"integer(int{bits})" for bits in (8, 16, 32, 64)})
SIZED.update(
    {f"x{t}{bits}": f"{t}(real{bits})" for t in ("real", "complex") for bits in (32, 64, 128)}
)


def integer_constants(constants: List[Constant]) -> Dict[str, int]:
    """The integers, as Fortran has them: strings have no terminator, and arrays start at 1."""
    c = {k.name: int(k.mpich, 0) for k in constants if k.type == "int" and k.mpich}
    values = {f"MPI_{name}_KIND": 8 for name in ("ADDRESS", "OFFSET", "COUNT")}
    values.update({"MPI_INTEGER_KIND": 4, "MPI_STATUS_SIZE": c["MPI_F_STATUS_SIZE"]})
    values.update({f"MPI_{name}": c[f"MPI_F_{name}"] + 1 for name in ("SOURCE", "TAG", "ERROR")})
    for name, value in c.items():
        is_key = value >> 28 == 6  # MPICH gives Fortran the odd key's successor
        if not name.startswith(("MPI_T_", "MPI_F_", "MPIX_GPU")):
            values[name] = value + is_key - name.startswith("MPI_MAX_")
    return values


def parameter(declared: str, name: str, value: str) -> str:
    """Two short lines, which suit both source forms."""
    return f"      {declared} {name}\n      PARAMETER ({name}={value})\n"


def constants_text(constants: List[Constant], f08: bool) -> str:
    values = integer_constants(constants)
    text = "".join(parameter("INTEGER", name, str(value)) for name, value in values.items())
    for handle in (k for k in constants if k.type[4:] in HANDLES and k.mpich):
        signed = (int(handle.mpich, 0) + 2**31) % 2**32 - 2**31
        declared, form = (
            (f"TYPE({handle.type})", handle.type + "({})") if f08 else ("INTEGER", "{}")
        )
        text += parameter(declared, handle.name, form.format(signed))
    (current,) = (k for k in constants if k.type == "MPI_Offset")
    text += parameter("INTEGER(KIND=MPI_OFFSET_KIND)", current.name, current.mpich)
    for name in ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"):
        text += parameter("LOGICAL", name, ".TRUE." if f08 else ".FALSE.")
    return text


def types_text() -> str:
    """The handles, with their comparisons, and MPI_Sizeof."""
    head, tail = "", ""
    for handle in HANDLES:
        head += f"type, bind(C) :: MPI_{handle}\n  integer(c_int) :: MPI_VAL\nend type\n"
        typed, plain = (f"type(MPI_{handle})", "%MPI_VAL"), ("integer", "")
        forms = (("{}", typed, typed), ("f08_{}_f", typed, plain), ("f_{}_f08", plain, typed))
        for (operator, word), (form, left, right) in product((("==", "eq"), ("/=", "neq")), forms):
            name = f"mpi_{handle}_{form.format(word)}"
            head += f"interface operator({operator})\n  module procedure {name}\nend interface\n"
            tail += f"elemental logical function {name}(a, b) result(r)\n"
            tail += f"  {left[0]}, intent(in) :: a\n  {right[0]}, intent(in) :: b\n"
            tail += f"  r = a{left[1]} {operator} b{right[1]}\nend function\n"
    for name, declared in SIZED.items():
        head += f"interface MPI_Sizeof\n  module procedure mpi_sizeof_{name}\nend interface\n"
        tail += f"subroutine mpi_sizeof_{name}(x, size, ierror)\n  {declared} :: x(..)\n"
        tail += "  integer, intent(out) :: size\n  integer, optional, intent(out) :: ierror\n"
        tail += "  size = storage_size(x) / 8\n  if (present(ierror)) ierror = 0\nend subroutine\n"
    return f"{head}contains\n{tail}"


def type_of(argument: Argument, f08: bool) -> str:
    sort, base = argument.sort, argument.base
    if argument.is_text:
        return "character(len=*)"
    if sort == "logical":
        return "logical"
    if sort.startswith("narrow"):
        return "integer"
    if "address" in sort:
        return WIDE["MPI_Aint"]
    if sort in ("pointer_out", "detached"):
        return "type(c_ptr)"
    return WIDE.get(base) or (f"type({base})" if f08 and base != "int" else "integer")


def shape_of(argument: Argument, f08: bool) -> str:
    if argument.sort == "status" and not f08:
        return "(MPI_STATUS_SIZE, *)" if argument.array else "(MPI_STATUS_SIZE)"
    if argument.sort == "text_table":
        return "(count, *)"
    if argument.declaration.endswith("[3]"):
        return "(3, *)"
    listed = argument.sort == "texts" or (argument.array and not argument.is_text)
    return "(*)" if listed else ""


def dummy(argument: Argument) -> str:
    return "index" if argument.name == "indx" else argument.name


def declare(procedure: Procedure, argument: Argument, f08: bool) -> str:
    name, callback = dummy(argument), "typedef" in procedure.function.flags
    intent = ", intent(in)" * ((argument.constant or argument.scalar) and not callback)
    if argument.sort in ("callback", "converter"):
        return f"procedure({argument.base}) :: {name}" if f08 else f"external :: {name}"
    if argument.sort == "buffer" and callback:
        return f"type(c_ptr), value :: {name}"
    if argument.sort == "buffer" and f08:
        return f"type(*){intent}{', asynchronous' * procedure.outlives_call} :: {name}(..)"
    if argument.sort in ("buffer", "pointer_out", "detached") and not f08:
        return f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    type(*) :: {name}(*)"
    return f"{type_of(argument, f08)}{intent} :: {name}{shape_of(argument, f08)}"


def interface_body(procedure: Procedure, name: str, f08: bool) -> str:
    dummies = [dummy(argument) for argument in procedure.present]
    ordered = sorted(procedure.present, key=lambda argument: not argument.scalar)
    lines = ["import", *(declare(procedure, argument, f08) for argument in ordered)]
    if procedure.has_error:
        dummies.append("ierror")
        attributes = ", optional, intent(out)" if f08 else ", intent(out)"
        lines.append(f"integer{attributes * ('typedef' not in procedure.function.flags)} :: ierror")
    result = WIDE.get(procedure.function.result)
    unit = "function" if result else "subroutine"
    lines += [f"{result} :: {name}"] * bool(result)
    heading = " &\n      ".join(textwrap.wrap(f"{unit} {name}({', '.join(dummies)})", 100))
    return f"  {heading}\n" + "".join(f"    {line}\n" for line in lines) + f"  end {unit}\n"


def old_interfaces(chosen: List[Procedure]) -> str:
    named = [(p, prefix + name) for p in chosen for name in p.old_names for prefix in ("", "P")]
    bodies = "".join(interface_body(procedure, name, False) for procedure, name in named)
    return f"interface\n{bodies}end interface\n"


def f08_interfaces(chosen: List[Procedure], callbacks: List[Procedure]) -> str:
    # Only its arguments' types tell the specific procedures of a generic name apart.
    generics: Dict[str, Dict[str, Procedure]] = defaultdict(dict)
    for procedure in (p for p in chosen if p.in_f08):
        name = (
            procedure.name if "callback" in procedure.sorts else re.sub("_c$", "", procedure.name)
        )
        types = " ".join("wide" if a.base in WIDE else a.base for a in procedure.present)
        generics[name].setdefault(types, procedure)
    bodies = "".join(interface_body(callback, callback.name, True) for callback in callbacks)
    text = f"abstract interface\n{bodies}end interface\n"
    for (name, members), prefix in product(generics.items(), ("", "P")):
        bodies = "".join(interface_body(p, prefix + p.f08_name, True) for p in members.values())
        text += f"interface {prefix}{name}\n{bodies}end interface\n"
    return text


def files(
    functions: List[Function], callbacks: List[Function], constants: List[Constant], shared: str
) -> Dict[str, str]:
    """By their paths in the build tree. `shared` goes into both mpif.h and the mpi module."""
    chosen, results = procedures(functions), ""
    for function in (p.function for p in chosen if p.function.result in WIDE):
        names = f"{function.name}, P{function.name}".upper()
        results += f"      EXTERNAL {names}\n      {WIDE[function.result].upper()} {names}\n"
    old = BANNER + constants_text(constants, False) + shared
    return {
        "include/mpif.h": old + results,
        "generated/fortran/mpi.inc": old + old_interfaces(chosen),
        "generated/fortran/mpi_f08.inc": BANNER + f08_interfaces(chosen, procedures(callbacks)),
        "generated/fortran/constants.inc": BANNER + constants_text(constants, True),
        "generated/fortran/types.inc": BANNER + types_text(),
    }
