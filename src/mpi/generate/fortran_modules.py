"""Writes mpif.h and the parts of the mpi and mpi_f08 modules that follow from the table.

The names of modules and of their procedures are those in MPICH's library, since they are symbols.
"""

from __future__ import annotations

import textwrap
from collections import defaultdict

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
SIZED |= {f"xint{bits}": f"integer(int{bits})" for bits in (8, 16, 32, 64)}
SIZED |= {f"x{t}{bits}": f"{t}(real{bits})" for t in ("real", "complex") for bits in (32, 64, 128)}


def integer_constants(constants: list[Constant]) -> dict[str, int]:
    """The integers, as Fortran has them: strings have no terminator, and arrays start at 1."""
    c = {k.name: int(k.mpich, 0) for k in constants if k.type == "int" and k.mpich}
    values = {f"MPI_{name}_KIND": 8 for name in ("ADDRESS", "OFFSET", "COUNT")}
    values |= {"MPI_INTEGER_KIND": 4, "MPI_STATUS_SIZE": c["MPI_F_STATUS_SIZE"]}
    values |= {f"MPI_{name}": c[f"MPI_F_{name}"] + 1 for name in ("SOURCE", "TAG", "ERROR")}
    for name, value in c.items():
        is_key = value >> 28 == 6  # MPICH gives Fortran the odd key's successor
        if not name.startswith(("MPI_T_", "MPI_F_", "MPIX_GPU")):
            values[name] = value + is_key - name.startswith("MPI_MAX_")
    return values


def handle_constants(constants: list[Constant]) -> list[tuple[str, str, int]]:
    handles = [k for k in constants if k.type[4:] in HANDLES and k.mpich]
    return [(k.name, k.type, (int(k.mpich, 0) + 2**31) % 2**32 - 2**31) for k in handles]


def parameter(declared: str, name: str, value: str) -> str:
    """Two short lines, which suit both source forms."""
    return f"      {declared} {name}\n      PARAMETER ({name}={value})\n"


def number(value: int) -> str:
    return "-2147483647-1" if value == -(2**31) else str(value)


def constants_text(constants: list[Constant], f08: bool) -> str:
    values = integer_constants(constants)
    text = "".join(parameter("INTEGER", name, number(value)) for name, value in values.items())
    for name, c_type, value in handle_constants(constants):
        declared, form = (f"TYPE({c_type})", c_type + "({})") if f08 else ("INTEGER", "{}")
        text += parameter(declared, name, form.format(number(value)))
    (current,) = (k for k in constants if k.type == "MPI_Offset")
    text += parameter("INTEGER(KIND=MPI_OFFSET_KIND)", current.name, current.mpich)
    for name in ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"):
        text += parameter("LOGICAL", name, ".TRUE." if f08 else ".FALSE.")
    return BANNER + text


def handle_types() -> str:
    text = BANNER
    for handle in HANDLES:
        text += f"type, bind(C) :: MPI_{handle}\n  integer(c_int) :: MPI_VAL\nend type\n"
    for operator, word in (("==", "eq"), ("/=", "neq")):
        text += f"interface operator({operator})\n"
        for handle in HANDLES:
            names = (f"mpi_{handle}_{form}" for form in (word, f"f08_{word}_f", f"f_{word}_f08"))
            text += f"  module procedure {', '.join(names)}\n"
        text += "end interface\n"
    specifics = "".join(f"  module procedure mpi_sizeof_{name}\n" for name in SIZED)
    return f"{text}interface MPI_Sizeof\n{specifics}end interface\n"


def object_callbacks() -> str:
    def interface(name: str, handle: str, dummies: str, *declarations: str) -> str:
        lines = [f"subroutine MPI_{name}_function(handle, {dummies})", "import"]
        lines += [f"type(MPI_{handle}) :: handle", *declarations, "end subroutine\n"]
        return "\n".join(lines)

    text, wide, plain = BANNER, WIDE["MPI_Aint"], "integer :: keyval, ierror"
    for handle in ("Comm", "File", "Session", "Win"):
        text += interface(f"{handle}_errhandler", handle, "code", "integer :: code")
    for name, handle in (("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")):
        copy = (plain, f"{wide} :: state, old, new", "logical :: flag")
        text += interface(
            f"{name}_copy_attr", handle, "keyval, state, old, new, flag, ierror", *copy
        )
        delete = (plain, f"{wide} :: old, state")
        text += interface(f"{name}_delete_attr", handle, "keyval, old, state, ierror", *delete)
    return text


def module_procedures() -> str:
    text = BANNER
    for name, declared in SIZED.items():
        text += f"subroutine mpi_sizeof_{name}(x, size, ierror)\n  {declared} :: x(..)\n"
        text += "  integer, intent(out) :: size\n  integer, optional, intent(out) :: ierror\n"
        text += "  size = storage_size(x) / 8\n  if (present(ierror)) ierror = 0\nend subroutine\n"
    for handle in HANDLES:
        typed, plain = (f"type(MPI_{handle})", "%MPI_VAL"), ("integer", "")
        forms = (("{}", typed, typed), ("f08_{}_f", typed, plain), ("f_{}_f08", plain, typed))
        for operator, word in (("==", "eq"), ("/=", "neq")):
            for form, left, right in forms:
                text += (
                    f"elemental logical function mpi_{handle}_{form.format(word)}(a, b) result(r)\n"
                )
                text += f"  {left[0]}, intent(in) :: a\n  {right[0]}, intent(in) :: b\n"
                text += f"  r = a{left[1]} {operator} b{right[1]}\nend function\n"
    return text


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
    if sort == "pointer_out":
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
    name = dummy(argument)
    intent = ", intent(in)" * (argument.constant or argument.scalar)
    if argument.sort == "callback":
        return f"procedure({argument.base}) :: {name}" if f08 else f"external :: {name}"
    if argument.sort == "buffer" and f08:
        return f"type(*){intent}{', asynchronous' * procedure.outlives_call} :: {name}(..)"
    if argument.sort in ("buffer", "pointer_out") and not f08:
        return f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    type(*) :: {name}(*)"
    return f"{type_of(argument, f08)}{intent} :: {name}{shape_of(argument, f08)}"


def interface_body(procedure: Procedure, name: str, f08: bool) -> str:
    dummies = [dummy(argument) for argument in procedure.present]
    ordered = sorted(procedure.present, key=lambda argument: not argument.scalar)
    lines = ["import", *(declare(procedure, argument, f08) for argument in ordered)]
    if procedure.has_error:
        dummies.append("ierror")
        lines.append(f"integer{', optional' * f08}, intent(out) :: ierror")
    result = WIDE.get(procedure.function.result)
    unit = "function" if result else "subroutine"
    lines += [f"{result} :: {name}"] * bool(result)
    heading = " &\n      ".join(textwrap.wrap(f"{unit} {name}({', '.join(dummies)})", 100))
    return f"  {heading}\n" + "".join(f"    {line}\n" for line in lines) + f"  end {unit}\n"


def old_interfaces(functions: list[Function]) -> str:
    chosen = [p for function in functions for p in procedures(function) if p.in_old]
    named = [(p, p.name) for p in chosen] + [
        (p, p.name + "_cptr") for p in chosen if p.has_cptr_form
    ]
    bodies = (interface_body(p, prefix + name, False) for p, name in named for prefix in ("", "P"))
    return f"{BANNER}interface\n{''.join(bodies)}end interface\n"


def signature(procedure: Procedure) -> list[str]:
    """What tells the specific procedures of a generic name apart."""
    return ["wide" if a.base in WIDE else a.base for a in procedure.present]


def f08_interfaces(functions: list[Function]) -> str:
    generics: dict[str, list[Procedure]] = defaultdict(list)
    for procedure in (p for function in functions for p in procedures(function) if p.in_f08):
        by_callback = any(argument.sort == "callback" for argument in procedure.arguments)
        members = generics[procedure.name if by_callback else procedure.name.removesuffix("_c")]
        if signature(procedure) not in map(signature, members):
            members.append(procedure)
    text = BANNER
    for name, members in generics.items():
        for prefix in ("", "P"):
            bodies = "".join(interface_body(p, prefix + p.f08_name, True) for p in members)
            text += f"interface {prefix}{name}\n{bodies}end interface\n"
    return text


def files(functions: list[Function], constants: list[Constant], shared: str) -> dict[str, str]:
    """By their paths in the build tree. `shared` goes into both mpif.h and the mpi module."""
    results = ""
    for function in functions:
        if function.result in WIDE and procedures(function):
            names = f"{function.name}, P{function.name}".upper()
            declared = WIDE[function.result].upper()
            results += f"      EXTERNAL {names}\n      {declared} {names}\n"
    old = constants_text(constants, False) + shared
    return {
        "include/mpif.h": old + results,
        "generated/fortran/old_constants.inc": old,
        "generated/fortran/old_interfaces.inc": old_interfaces(functions),
        "generated/fortran/f08_constants.inc": constants_text(constants, True),
        "generated/fortran/f08_interfaces.inc": f08_interfaces(functions),
        "generated/fortran/handle_types.inc": handle_types(),
        "generated/fortran/procedures.inc": module_procedures(),
        "generated/fortran/object_callbacks.inc": object_callbacks(),
    }
