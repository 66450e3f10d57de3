"""Writes the C functions that Fortran programs call. Each converts its arguments and calls the C
binding, so that a profiling tool written in C sees Fortran's calls too."""

from typing import Dict, List, Tuple

from c_binding import BANNER, block
from fortran_view import Argument, Procedure, procedures
from table import Function

# For each sort of argument: what comes before the call, what C is given, and what comes after. As
# in a kind, @ is the caller's argument and $ a temporary.
CONVERSIONS = {
    "absent": ("", "0", ""),
    "buffer": ("", "weft_fortran_buffer(@)", ""),
    "status": ("", "weft_fortran_status(@)", ""),
    "weights": ("", "weft_fortran_weights(@)", ""),
    "codes": ("", "weft_fortran_codes(@)", ""),
    "converter": ("", "weft_fortran_converter(@)", ""),
    "detached": ("(void)@;", "&(void *){NULL}", ""),  # only mpi_f08 has a use for the address
    "file": ("", "WEFT_HANDLE(MPI_File, *(int *)@)", ""),
    "file_out": (
        "MPI_File $ = WEFT_HANDLE(MPI_File, *(int *)@);",
        "&$",
        "*(int *)@ = (int)WEFT_NUMBER($);",
    ),
    "index": ("", "@", "weft_fortran_indices(@, 1, error);"),
    "indices": ("", "@", "weft_fortran_indices(@, *(int *)outcount, error);"),
    "room": ("int $ = weft_c_room(@);", "&$", "weft_fortran_room(@, $);"),
    "text": ("", "weft_c_text(&copies, @, @_length, false)", ""),
    "label": ("", "weft_c_text(&copies, @, @_length, true)", ""),
    "texts": ("", "weft_c_texts(&copies, @, @_length, *(int *)count, 1)", ""),
    "argv": ("", "weft_c_texts(&copies, @, @_length, -1, 1)", ""),
    "text_table": ("", "weft_c_text_table(&copies, @, @_length, *(int *)count)", ""),
    "text_out": ("WEFT_TEXT_OUT($);", "$", "weft_fortran_text(@, @_length, $);"),
    "address": ("", "(void *)*(MPI_Aint *)@", ""),
    "address_out": ("MPI_Aint $ = 0;", "&$", "*(MPI_Aint *)@ = $;"),
    "narrow_address": ("", "(void *)(MPI_Aint)*(int *)@", ""),
    "narrow_address_out": ("MPI_Aint $ = 0;", "&$", "*(int *)@ = (int)$;"),
    "narrow_aint": ("", "*(int *)@", ""),
    "narrow_aint_out": ("MPI_Aint $ = 0;", "&$", "*(int *)@ = (int)$;"),
    "narrow_aints": ("", "weft_c_addresses(&copies, @, *(int *)count)", ""),
}


class Wrapper:
    takes_sections = True  # mpi_f08 passes buffers by descriptor

    def __init__(self, procedure: Procedure, f08: bool) -> None:
        self.procedure = procedure
        self.f08 = f08
        self.before: List[str] = []
        self.after: List[str] = []
        self.passed: Dict[str, str] = {}
        self.refusable = f08 and self.takes_sections and "buffer" in procedure.sorts
        for argument in (a for a in procedure.arguments if a.base != "..."):
            self.convert(argument, *self.conversion(argument))
        for buffer in (a for a in procedure.arguments if a.sort == "buffer" and self.refusable):
            self.convert_section(buffer)
        if any("&copies" in passed for passed in self.passed.values()):
            self.before.append("weft_words copies = {0};")
            self.after.append("weft_words_free(&copies);")

    def conversion(self, argument: Argument) -> Tuple[str, str, str]:
        sort = "argv" if argument.name == "argv" and argument.is_text else argument.sort
        if sort in CONVERSIONS and not (self.f08 and sort == "detached"):
            return CONVERSIONS[sort]
        return "", f"*({argument.base} *)@" if argument.scalar else "@", ""

    def convert(self, argument: Argument, *steps: str) -> None:
        before, passed, after = (s.replace("$", "@_").replace("@", argument.name) for s in steps)
        self.before += before.splitlines()
        self.passed[argument.name] = passed
        self.after += after.splitlines()

    def shape_of(self, buffer: Argument) -> List[str]:
        """The count and datatype that describe this buffer, all of it and no other, if any do."""
        arguments = self.procedure.arguments
        rest = arguments[arguments.index(buffer) + 1 :]
        shared = self.passed.keys() & {"sendbuf", "recvbuf"} and "sendtag" not in self.passed
        counted = len(rest) > 1 and rest[0].scalar and "count" in rest[0].name
        fits = counted and rest[1].base == "MPI_Datatype" and not shared
        return [rest[0].name, rest[1].name] if fits else []

    def convert_section(self, buffer: Argument) -> None:
        """An array section is copied for a blocking call. For others a datatype describes it, or
        failing that a copy lasts as long as the request."""
        shape, changed = self.shape_of(buffer), int(not buffer.constant)
        self.convert(buffer, f"weft_section $ = weft_section_of(@, {changed});", "$.base", "")
        if not self.procedure.outlives_call:
            self.convert(buffer, "weft_section_copy(&$);", "$.base", "weft_section_end(&$);")
        elif shape:
            described = f"weft_section_describe(&$, {', '.join(self.passed[n] for n in shape)})"
            self.convert(buffer, f"error |= {described};", "$.base", "weft_section_end(&$);")
            self.passed.update(
                {shape[0]: f"{buffer.name}_.count", shape[1]: f"{buffer.name}_.type"}
            )
        elif "request" in self.passed and "_init" not in self.procedure.name:
            after = "weft_section_end_later(&$, error ? NULL : request);"
            self.convert(buffer, "weft_section_copy(&$);", "$.base", after)
        elif "address" not in self.procedure.name:
            self.convert(buffer, "error |= !$.contiguous;", "$.base", "")

    def language(self) -> str:
        """What the call must announce of its caller, if anything."""
        address = next((sort for sort in self.procedure.sorts if "address" in sort), "")
        return address and ("WEFT_FORTRAN_INT" if address.startswith("narrow") else "WEFT_FORTRAN")

    def lines(self, profiled: bool) -> List[str]:
        name, language = self.procedure.name, self.language()
        call = f"{'P' if profiled or language else ''}{name}({', '.join(self.passed.values())})"
        if not self.procedure.has_error:
            return [f"return {call};"]
        if self.refusable:
            call = f'error ? weft_section_refuse("{name}") : {call}'
        work = [f"error = {call};"]
        if language:
            work = [f"weft_caller_language = {language};", *work, "weft_caller_language = WEFT_C;"]
        ending = ["if (ierror)", "    *ierror = error;"]
        return ["int error = 0;", *self.before, *work, *self.after, *ending]

    def heading(self, name: str) -> str:
        procedure = self.procedure
        result = "void" if procedure.has_error else procedure.function.result
        declared = [f"void *{argument.name}" for argument in procedure.present]
        declared += ["int *ierror"] * procedure.has_error
        declared += [f"int {a.name}_length" for a in procedure.present if a.is_text]
        return f"__attribute__((weak)) {result} {name}({', '.join(declared) or 'void'})"

    def define(self, names: List[str]) -> str:
        """Defines the first name and its profiling form; the others are aliases."""
        text = ""
        for prefix in ("", "p"):
            first = prefix + names[0]
            text += block(self.heading(first), self.lines(bool(prefix)))
            aliases = [(prefix.upper() if n.isupper() else prefix) + n for n in names[1:]]
            if prefix:  # as MPICH names them
                aliases += [f"pmpir{name[3:]}" for name in names if "_f08" in name]
            text += "".join(f"WEFT_ALIAS({first}, {alias});\n" for alias in aliases)
        return text


def define(procedure: Procedure) -> str:
    lower = procedure.name.lower()
    old = [name.lower() + "_" for name in procedure.old_names]
    old += [lower, lower + "__", lower.upper()] if old else []
    f08 = [procedure.f08_name.lower() + "_"] * procedure.in_f08
    f08 += [name.replace("_c_f08", "_f08") + "large_" for name in f08 if "_c_f08" in name]  # 4.0's
    differ = procedure.sorts & {"buffer", "detached"}
    forms = {False: old, True: f08} if differ else {False: old + f08}
    return "".join(Wrapper(procedure, new).define(names) for new, names in forms.items() if names)


def entry_points(functions: List[Function]) -> str:
    """A chapter declares what it calls, so that it is rebuilt only when its own table changes."""
    text = BANNER + '#include "mpi/fortran/binding.h"\n'
    for procedure in procedures(functions):
        declared = f"{procedure.name}({procedure.function.signature})"
        text += f"\n{procedure.function.result} {declared}, P{declared};\n{define(procedure)}"
    return text
