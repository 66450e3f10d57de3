"""Writes the Fortran library of Open MPI's ABI. As in Open MPI, its procedures call the PMPI_
functions, since tools that were built for it wrap Fortran's names as well as C's."""

from itertools import product
from typing import List, Tuple

import fortran_entries
from c_binding import BANNER, block
from fortran_view import HANDLES, Argument, Procedure
from openmpi_view import Constants, is_provided, length_of, names_of
from table import Function, substitute

INCLUDE = '#include "mpi/openmpi/fortran/binding.h"\n'

# As in fortran_entries.py. {to_c} and {to_fortran} convert a handle.
CONVERSIONS = {
    "handle": ("", "{to_c}(*(int *)@)", ""),
    "handle_out": ("{type} $ = NULL;", "&$", "if ($) *(int *)@ = {to_fortran}($);"),
    "handle_inout": (
        "{type} $ = {to_c}(*(int *)@), $before = $;",
        "&$",
        "if ($ != $before) *(int *)@ = {to_fortran}($);",
    ),
    "handles": (
        "WEFT_OPENMPI_ROOM($);",
        "weft_openmpi_c_handles(&$, WEFT_OPENMPI_{sort}, @, {length})",
        "",
    ),
    "requests": (
        "WEFT_OPENMPI_ROOM($room);\n"
        "void *$ = weft_openmpi_c_handles(&$room, WEFT_OPENMPI_Request, @, {length});",
        "$",
        "weft_openmpi_fortran_handles(WEFT_OPENMPI_Request, @, $, {length});",
    ),
    "types_out": (
        "WEFT_OPENMPI_ROOM($room);\n"
        "void *$ = weft_openmpi_c_handles(&$room, WEFT_OPENMPI_Datatype, NULL, {length});",
        "$",
        "weft_openmpi_fortran_handles(WEFT_OPENMPI_Datatype, @, $, {length});",
    ),
}
# The bytes in each type that MPI_Sizeof takes.
SIZES = {"character": 1, "logical": 4}
SIZES.update({f"int{bits}": bits // 8 for bits in (8, 16, 32, 64)})
SIZES.update({f"real{bits}": bits // 8 for bits in (32, 64, 128)})
SIZES.update({f"complex{bits}": bits // 4 for bits in (32, 64, 128)})
# The module that holds the types of mpi_f08, in Open MPI 4 and 5.
TYPE_MODULES = ("mpi_f08_types", "mpi_types")


def handle_sort(argument: Argument) -> str:
    if argument.name == "array_of_datatypes":
        return "types_out"
    if argument.array:
        return "requests" if argument.base == "MPI_Request" else "handles"
    return "handle" if argument.scalar else f"handle_{argument.parameter.get('intent') or 'out'}"


class Wrapper(fortran_entries.Wrapper):
    takes_sections = False

    def conversion(self, argument: Argument) -> Tuple[str, str, str]:
        if argument.base[4:] not in HANDLES:
            return super().conversion(argument)
        stem = "PMPI_Type" if argument.base == "MPI_Datatype" else f"P{argument.base}"
        facts = {"type": argument.base, "sort": argument.base[4:]}
        facts.update({"to_c": f"{stem}_f2c", "to_fortran": f"{stem}_c2f"})
        if argument.array:
            others = (other for other in self.procedure.present if not other.array)
            values = {a.name: self.conversion(a)[1].replace("@", a.name) for a in others}
            length = length_of(self.procedure.function, argument.parameter)
            facts["length"] = substitute(length, values)
        before, passed, after = (s.format_map(facts) for s in CONVERSIONS[handle_sort(argument)])
        return before, passed, after

    def language(self) -> str:
        """Every callback needs it here, since it is given handles."""
        return super().language() or ("WEFT_FORTRAN" if "callback" in self.procedure.sorts else "")

    def define(self, names: List[str]) -> str:
        first = f"p{names[0]}"
        profiled = [("P" if name[0].isupper() else "p") + name for name in names[1:]]
        aliases = "".join(f"WEFT_ALIAS({first}, {name});\n" for name in names + profiled)
        return block(self.heading(first), self.lines(profiled=True)) + aliases


def define(procedure: Procedure) -> str:
    stems = names_of(procedure.function) + procedure.old_names[1:]
    old = [stem.lower() + ending for stem in stems for ending in ("_", "", "__")]
    old += [stem.upper() for stem in stems]
    f08 = [f"{stem.lower()}_f08_" for stem in names_of(procedure.function)]
    if "detached" in procedure.sorts:
        return Wrapper(procedure, False).define(old) + Wrapper(procedure, True).define(f08)
    return Wrapper(procedure, False).define(old + f08)


def is_in_fortran(function: Function) -> bool:
    if "extension" in function.flags:
        return function.name.startswith("MPIX_Comm_") and not function.name.endswith("_x")
    return "c_only" not in function.flags and not function.for_tools


def entry_points(functions: List[Function]) -> str:
    chosen = (Procedure(f) for f in functions if is_provided(f) and is_in_fortran(f))
    return BANNER + INCLUDE + "".join(map(define, chosen))


def type_hash(name: str) -> int:
    """By which gfortran tells the types of polymorphic values apart."""
    value = 0
    for character in name:
        value = (value * 65599 + ord(character)) % 2**32
    return value % 10**8


def module_symbols(constants: Constants) -> str:
    """What the modules of Open MPI 4 and 5 expect of their libraries."""
    lines = []
    for module, sort in product(TYPE_MODULES, [*HANDLES, "Status"]):
        name = f"{module}_Mpi_{sort.lower()}"
        layout = "weft_openmpi_status" if sort == "Status" else "MPI_Fint"
        lines.append(f"DERIVED_TYPE(__{module}_MOD_, {name}, {type_hash(name)}, {layout});")
    for module, sort in product(TYPE_MODULES, HANDLES):
        lines.append(f"WEFT_ALIAS(equal, __{module}_MOD_ompi_{sort.lower()}_op_eq);")
        lines.append(f"WEFT_ALIAS(unequal, __{module}_MOD_ompi_{sort.lower()}_op_ne);")
    for handle in constants.handles:
        name = handle.name.lower()
        short = name[:-2] if name.endswith("_t") else name
        lines.append(f"const int __mpi_f08_types_MOD_{name} = {handle.fortran};")
        lines.append(f"int ompi_f08_{short} = {handle.fortran};")
    shapes = ["scalar", *(f"r{rank}" for rank in range(1, 16))]
    for name, size in SIZES.items():
        lines.append(f"SIZE_OF({name}, {size})")
        for prefix, shape in product(("", "p"), shapes):
            lines.append(f"WEFT_ALIAS(size_of_{name}, {prefix}mpi_sizeof_{name}_{shape}_);")
    return BANNER + "\n".join(lines) + "\n"
