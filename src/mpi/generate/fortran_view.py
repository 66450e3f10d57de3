"""How Fortran sees the table: which functions it has, and what each parameter is to it."""

import re
from typing import List

from table import Function, Parameter, TableError

HANDLES = "Comm Datatype Errhandler File Group Info Message Op Request Session Win".split()
KNOWN = {"int", "void", "char", "..."}
KNOWN |= {f"MPI_{name}" for name in [*HANDLES, "Aint", "Offset", "Count", "Status"]}


class Argument:
    def __init__(self, parameter: Parameter, large: bool) -> None:
        self.parameter = parameter
        self.name = parameter.name
        self.declaration = text = parameter.declaration(large)
        self.constant = "const" in text
        self.base = re.sub("^const ", "", text).split()[0]  # without stars or brackets
        self.sort = parameter.get("fortran") or self.evident_sort()
        self.array = "[" in text or self.name.startswith("array_of_") or self.sort == "weights"
        self.scalar = "*" not in text and not self.array  # passed by value in C
        self.is_text = self.base == "char" and self.sort != "absent"

    def evident_sort(self) -> str:
        levels = self.declaration.count("*") + self.declaration.count("[")
        if self.base == "char":
            return ["text" if self.constant else "text_out", "texts", "text_table"][levels - 1]
        if self.base == "MPI_File":
            return "file_out" if levels else "file"
        if self.name == "array_of_errcodes":
            return "codes"
        return {"...": "absent", "MPI_Status": "status", "void": "buffer"}.get(self.base, "")


class Procedure:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.name = function.name
        self.arguments = [Argument(p, function.large) for p in function.parameters]
        self.present = [argument for argument in self.arguments if argument.sort != "absent"]
        self.sorts = {argument.sort for argument in self.arguments}
        self.has_error = "returns" not in function.flags
        self.f08_name = self.name + ("_f08ts" if "buffer" in self.sorts else "_f08")
        # MPI-1's attributes were deprecated before mpi_f08 existed.
        deprecated = self.name.startswith(("MPI_Keyval_", "MPI_Attr_"))
        self.in_f08 = not deprecated and not function.flags.keys() & {"mpich_only", "removed"}
        # In mpif.h and the mpi module, which have a second name for a result of type C_PTR.
        self.old_names = [] if self.name.endswith("_c") else [self.name]
        if self.old_names and "pointer_out" in self.sorts:
            self.old_names.append(self.name + "_cptr")
        # Whether MPI goes on using its buffers after it has returned.
        bases = {argument.base for argument in self.arguments}
        lasting = re.search(r"_begin|_end|[Aa]ttach|detach|Address|Get_address|Free_mem", self.name)
        self.outlives_call = bool(lasting or bases & {"MPI_Request", "MPI_Win"})
        for base in {a.base for a in self.arguments if "function" not in a.base} - KNOWN:
            raise TableError(f"Fortran has no {base}: mark {self.name} as c_only")


def procedures(functions: List[Function]) -> List[Procedure]:
    chosen = (f for f in functions if not f.flags.keys() & {"c_only", "extension"})
    return [Procedure(function) for function in chosen if not function.for_tools]
