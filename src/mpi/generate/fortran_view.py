"""How Fortran sees the table: which functions it has, and what each parameter is to it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from table import Function, Parameter, TableError

HANDLES = "Comm Datatype Errhandler File Group Info Message Op Request Session Win".split()

# These were deprecated before mpi_f08 existed.
NOT_IN_F08 = {"Keyval_create", "Keyval_free", "Attr_put", "Attr_get", "Attr_delete"}


@dataclass
class Argument:
    name: str
    base: str  # the C type, without const, stars or brackets
    sort: str  # the kind's `fortran` field, or what follows from the C declaration
    constant: bool
    scalar: bool  # passed by value in C
    array: bool
    declaration: str
    parameter: Parameter

    @property
    def is_text(self) -> bool:
        return self.base == "char" and self.sort != "absent"


def view(parameter: Parameter, large: bool) -> Argument:
    text = parameter.declaration(large)
    base = text.removeprefix("const ").split()[0]
    sort = parameter.get("fortran")
    array = "[" in text or parameter.name.startswith("array_of_") or sort == "weights"
    if base == "...":
        sort = "absent"
    elif base == "char" and sort not in ("absent", "buffer"):
        levels = text.count("*") + text.count("[")
        single = "text" if text.startswith("const") else "text_out"
        sort = single if levels == 1 else "texts" if levels == 2 else "text_table"
    elif base == "MPI_Status":
        sort = "status"
    elif parameter.name == "array_of_errcodes":
        sort = "codes"
    elif base == "void" and not sort:
        sort = "buffer"
    scalar = "*" not in text and not array
    return Argument(parameter.name, base, sort, "const" in text, scalar, array, text, parameter)


@dataclass
class Procedure:
    """One form of a function."""

    function: Function
    name: str  # in C
    large: bool
    arguments: list[Argument]

    @property
    def present(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.sort != "absent"]

    @property
    def has_error(self) -> bool:
        return "returns" not in self.function.flags

    @property
    def has_buffer(self) -> bool:
        return any(argument.sort == "buffer" for argument in self.arguments)

    @property
    def in_old(self) -> bool:
        """Whether mpif.h and the mpi module have it."""
        return not self.name.endswith("_c")

    @property
    def in_f08(self) -> bool:
        obsolete = self.function.flags.keys() & {"mpich_only", "removed"}
        return not obsolete and self.function.stem not in NOT_IN_F08

    @property
    def has_cptr_form(self) -> bool:
        """Whether the older bindings also name it for a result of type C_PTR."""
        allocates = any(argument.sort == "pointer_out" for argument in self.arguments)
        return self.in_old and allocates and "etach" not in self.name

    @property
    def f08_name(self) -> str:
        return self.name + ("_f08ts" if self.has_buffer else "_f08")

    @property
    def is_immediate(self) -> bool:
        """Whether it starts one operation, and gives a request for it."""
        return "_init" not in self.name and any(a.name == "request" for a in self.arguments)

    @property
    def outlives_call(self) -> bool:
        """Whether MPI goes on using its buffers after it has returned."""
        bases = {argument.base for argument in self.arguments}
        lasting = re.search(r"_begin|_end|[Aa]ttach|detach|Address|Get_address|Free_mem", self.name)
        return bool(lasting or bases & {"MPI_Request", "MPI_Win"})


def procedures(function: Function) -> list[Procedure]:
    if {"c_only", "extension"} & function.flags.keys() or function.stem.startswith("T_"):
        return []
    found = [
        Procedure(function, name, large, [view(p, large) for p in function.parameters])
        for name, large in function.forms()
    ]
    known = {"int", "void", "char", "..."}
    known |= {f"MPI_{name}" for name in [*HANDLES, "Aint", "Offset", "Count", "Status"]}
    for argument in found[0].arguments:
        if argument.base not in known and argument.sort != "callback":
            raise TableError(f"Fortran has no {argument.base}: mark {function.name} as c_only")
    return found
