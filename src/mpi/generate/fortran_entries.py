"""Writes the C functions that Fortran programs call. Each converts its arguments and calls the C
binding, so that a profiling tool written in C sees Fortran's calls too."""

from __future__ import annotations

from dataclasses import dataclass, field

from c_binding import BANNER, block
from fortran_view import Argument, Procedure, procedures
from table import Function

# Written by hand in fortran/special.c, with the signatures that they have in C.
SPECIAL = {"MPI_Grequest_start": "weft_fortran_grequest_start"}


@dataclass
class Wrapper:
    procedure: Procedure
    f08: bool
    declared: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    passed: dict[str, str] = field(default_factory=dict)
    language: str = ""

    def __post_init__(self) -> None:
        for argument in self.procedure.arguments:
            if argument.sort != "absent":
                self.declared.append(f"void *{argument.name}")
            if argument.base != "...":
                self.passed[argument.name] = self.convert(argument)
        for argument in self.procedure.arguments:
            if argument.sort == "buffer" and self.f08:
                self.passed[argument.name] = self.section(argument)
        self.declared += ["int *ierror"] * self.procedure.has_error
        self.declared += [f"int {a.name}_length" for a in self.procedure.arguments if a.is_text]

    def temporary(self, argument: Argument, c_type: str, start: str, finish: str = "") -> str:
        self.before.append(f"{c_type} {argument.name}_ = {start};")
        self.after += [finish] * bool(finish)
        return f"{argument.name}_"

    def convert(self, argument: Argument) -> str:
        name, sort = argument.name, argument.sort
        if sort == "absent":
            return "0"
        if argument.is_text:
            return self.convert_text(argument)
        if "address" in sort:
            narrow = sort.startswith("narrow")
            self.language = "WEFT_FORTRAN_INT" if narrow else "WEFT_FORTRAN"
            return self.convert_address(argument, "int" if narrow else "MPI_Aint")
        if sort.startswith("narrow_aint"):
            return self.convert_narrow(argument)
        if sort in ("buffer", "status", "weights", "codes"):
            return f"weft_fortran_{sort}({name})"
        if argument.base.startswith("MPI_Datarep_conversion_function"):
            return f"weft_fortran_converter({name})"
        if sort == "pointer_out" and "etach" in self.procedure.name and not self.f08:
            self.after.append(f"(void){name};")  # the older bindings have no use for the address
            return "&(void *){NULL}"
        if argument.base == "MPI_File":
            start = f"WEFT_HANDLE(MPI_File, *(int *){name})"
            store = f"*(int *){name} = (int)WEFT_NUMBER({name}_);"
            return (
                start
                if argument.scalar
                else "&" + self.temporary(argument, "MPI_File", start, store)
            )
        if sort == "index":
            count = "*(int *)outcount" if argument.array else "1"
            self.after.append(f"weft_fortran_indices({name}, {count}, error);")
        elif sort == "room":
            start, finish = f"weft_c_room({name})", f"weft_fortran_room({name}, {name}_);"
            return "&" + self.temporary(argument, "int", start, finish)
        return f"*({argument.base} *){name}" if argument.scalar else name

    def convert_text(self, argument: Argument) -> str:
        name, whole = argument.name, f"{argument.name}, {argument.name}_length"
        if argument.sort == "text_out":
            self.before.append(f"WEFT_TEXT_OUT({name}_);")
            self.after.append(f"weft_fortran_text({whole}, {name}_);")
            return f"{name}_"
        if argument.sort == "text":
            keeps_leading = self.procedure.name.endswith(("_set_name", "_error_string"))
            start = f"weft_c_text({whole}, {int(keeps_leading)})"
        elif argument.sort == "texts":
            start = f"weft_c_texts({whole}, {'-1' if name == 'argv' else '*(int *)count'}, 1)"
        else:
            start = f"weft_c_text_table({whole}, *(int *)count)"
        finish = f"weft_free_{argument.sort}({name}_);"
        return self.temporary(argument, "void *", start, finish)

    def convert_address(self, argument: Argument, c_type: str) -> str:
        name = argument.name
        if self.procedure.name in SPECIAL:
            return name
        if not argument.sort.endswith("_out"):
            return f"(void *)(MPI_Aint)*({c_type} *){name}"
        return "&" + self.temporary(argument, "MPI_Aint", "0", f"*({c_type} *){name} = {name}_;")

    def convert_narrow(self, argument: Argument) -> str:
        name = argument.name
        if argument.scalar:
            return f"*(int *){name}"
        if argument.array:
            start = f"weft_c_addresses({name}, *(int *)count)"
            return self.temporary(argument, "MPI_Aint *", start, f"free({name}_);")
        return "&" + self.temporary(argument, "MPI_Aint", "0", f"*(int *){name} = (int){name}_;")

    def shape_of(self, buffer: Argument) -> tuple[Argument, Argument] | None:
        """The count and datatype that describe this buffer, all of it and no other."""
        arguments = self.procedure.arguments
        rest = arguments[arguments.index(buffer) + 1 :]
        shared = any(a.name in ("sendbuf", "recvbuf") for a in arguments) and not any(
            a.name == "sendtag" for a in arguments
        )
        counted = len(rest) > 1 and rest[0].scalar and "count" in rest[0].name
        if counted and rest[1].base == "MPI_Datatype" and not shared:
            return rest[0], rest[1]
        return None

    def section(self, buffer: Argument) -> str:
        """An array section is copied for a blocking call. For others a datatype describes it, or
        failing that a copy lasts as long as the request."""
        name, shape = buffer.name, self.shape_of(buffer)
        self.before.append(f"weft_section {name}_ = weft_section_of({name});")
        if not self.procedure.outlives_call:
            self.before.append(f"weft_section_copy_in(&{name}_);")
            self.after.append(f"weft_section_copy_out(&{name}_, {int(not buffer.constant)});")
        elif shape:
            count, datatype = (self.passed[argument.name] for argument in shape)
            self.before.append(f"error |= weft_section_describe(&{name}_, {count}, {datatype});")
            self.after.append(f"weft_section_forget(&{name}_);")
            self.passed[shape[0].name] = f"{name}_.count"
            self.passed[shape[1].name] = f"{name}_.type"
        elif self.procedure.is_immediate:
            self.before.append(f"weft_section_copy_in(&{name}_);")
            request = f"error ? NULL : request, {int(not buffer.constant)}"
            self.after.append(f"weft_section_copy_out_later(&{name}_, {request});")
        elif "address" not in self.procedure.name:
            self.before.append(f"error |= !{name}_.contiguous;")
        return f"{name}_.base"

    def lines(self, profiled: bool) -> list[str]:
        name = self.procedure.name
        callee = SPECIAL.get(name) or ("P" if profiled or self.language else "") + name
        call = f"{callee}({', '.join(self.passed.values())})"
        if not self.procedure.has_error:
            return [f"return {call};"]
        if self.f08 and self.procedure.has_buffer:
            call = f'error ? weft_section_refuse("{name}") : {call}'
        work = [f"error = {call};"]
        if self.language:
            work = [f"weft_caller_language = {self.language};", *work]
            work.append("weft_caller_language = WEFT_C;")
        ending = ["if (ierror)", "    *ierror = error;"]
        return ["int error = 0;", *self.before, *work, *self.after, *ending]

    def define(self, names: list[str]) -> str:
        """Defines the first name and its profiling form; the others are aliases."""
        result = "void" if self.procedure.has_error else self.procedure.function.result
        signature, text = ", ".join(self.declared) or "void", ""
        for prefix in ("", "p"):
            first = prefix + names[0]
            heading = f"__attribute__((weak)) {result} {first}({signature})"
            text += block(heading, self.lines(bool(prefix)))
            aliases = [(prefix.upper() if n.isupper() else prefix) + n for n in names[1:]]
            if prefix:  # as MPICH names them
                aliases += [f"pmpir{name[3:]}" for name in names if "_f08" in name]
            text += "".join(f"WEFT_ALIAS({first}, {alias});\n" for alias in aliases)
        return text


def define(procedure: Procedure) -> str:
    lower = procedure.name.lower()
    old = [lower + "_", lower, lower + "__", lower.upper()] * procedure.in_old
    f08 = [procedure.f08_name.lower() + "_"] * procedure.in_f08
    f08 += [name.replace("_c_f08", "_f08") + "large_" for name in f08 if "_c_f08" in name]  # 4.0's
    old += [lower + "_cptr_"] * procedure.has_cptr_form
    if not procedure.has_buffer and "etach" not in lower:
        return Wrapper(procedure, False).define(old + f08)
    forms = ((False, old), (True, f08))
    return "".join(Wrapper(procedure, modern).define(names) for modern, names in forms if names)


def entry_points(functions: list[Function]) -> str:
    """A chapter declares what it calls, so that it is rebuilt only when its own table changes."""
    text = BANNER + '#include "mpi/fortran/binding.h"\n'
    for procedure in (p for function in functions for p in procedures(function)):
        function, name = procedure.function, procedure.name
        signature = function.signature(procedure.large)
        text += f"\n{function.result} {name}({signature}), P{name}({signature});\n"
        text += define(procedure)
    return text
