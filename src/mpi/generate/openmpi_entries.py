"""Writes the C functions of Open MPI's ABI. Each converts its arguments for the standard ABI's."""

import re
from typing import List, Tuple

from c_binding import BANNER, block
from fortran_view import HANDLES, Argument
from openmpi_view import Constants, is_converter, is_provided, length_of, names_of
from table import Function, Parameter

# These go through openmpi/adapted.c.
ADAPTED = {"Cancel", "Comm_split_type", "Get_library_version", "Get_version", "Type_get_contents"}

# For each sort of argument: what comes before the call, what is passed, and what comes after. @ is
# the caller's argument and $ a temporary, and ~ stands for the prefix of the layer's names.
CONVERSIONS = {
    "plain": ("", "@", ""),
    "handle": ("", "~in(@)", ""),
    "reduced": ("", "~reduced_in(@, op)", ""),
    "handle_out": ("{type} $ = NULL;", "@ ? &$ : NULL", "if ($) *@ = ~out($);"),
    "handle_inout": (
        "{type} $ = @ ? ~in(*@) : NULL, $before = $;",
        "@ ? &$ : NULL",
        "if ($ != $before) *@ = ~out($);",
    ),
    "handles": ("WEFT_OPENMPI_ROOM($);", "~handles_in(&$, @, {length})", ""),
    "requests": ("~requests_in(@, {length});", "@", "~requests_out(@, {length});"),
    "status": ("MPI_Status $;", "~status_in(&$, @)", ""),
    "status_inout": ("MPI_Status $;", "~status_in(&$, @)", "if (@) ~status_out(@, &$);"),
    "status_out": (
        "MPI_Status $; ~status_blank(&$);",
        "@ ? &$ : NULL",
        "if (@) ~status_out(@, &$);",
    ),
    "statuses": (
        "WEFT_OPENMPI_ROOM($room); MPI_Status *$ = ~statuses_blank(&$room, @, {length});",
        "$",
        "~statuses_out(@, $, {length});",
    ),
    "constant": ("", "~{family}_in(@)", ""),
    "constant_out": ("", "@", "if (!error && @) *@ = ~{family}_out(*@);"),
    "constant_inout": (
        "int $ = @ ? ~{family}_in(*@) : 0;",
        "@ ? &$ : NULL",
        "if (!error) *@ = ~{family}_out($);",
    ),
    "constants": ("WEFT_OPENMPI_ROOM($);", "~ints_in(&$, @, {length}, ~{family}_in)", ""),
    "constants_out": ("", "@", "if (!error) ~ints_out(@, {length}, ~{family}_out);"),
    "weights": ("", "~weights_in(@)", ""),
    "counters": ("", "(intptr_t)@ == -1 ? MPI_T_PVAR_ALL_HANDLES : @", ""),
    "text": ("char $[{limit}];", "@ ? $ : NULL", "if (!error) ~text_out(@, OPEN{limit}, $, NULL);"),
    "measured_text": (
        "char $[{limit}];",
        "@ ? $ : NULL",
        "if (!error) ~text_out(@, OPEN{limit}, $, resultlen);",
    ),
}


def handle_sort(argument: Argument, parameter: Parameter) -> str:
    if argument.name == "array_of_datatypes":  # only the body knows how many it stores
        return "plain"
    if argument.array:
        return "requests" if argument.base == "MPI_Request" else "handles"
    return "handle" if argument.scalar else f"handle_{parameter.get('intent') or 'out'}"


def status_sort(argument: Argument, parameter: Parameter) -> str:
    if argument.array:
        return "statuses"
    return "status" if argument.constant else f"status_{parameter.get('intent') or 'out'}"


def constant_sort(argument: Argument, parameter: Parameter) -> str:
    if argument.array:
        return "constants" if argument.constant else "constants_out"
    return "constant" if argument.scalar else f"constant_{parameter.get('intent') or 'out'}"


def signature(function: Function) -> str:
    return re.sub(r"MPI_(F08_s|S)tatus", "weft_openmpi_status", function.signature)


class Layer:
    """The C code between a program and one function of the standard ABI."""

    def __init__(self, function: Function, constants: Constants) -> None:
        self.function = function
        self.constants = constants
        self.stem = function.name.partition("_")[2]
        self.parameters = [p for p in function.parameters if p.get("c") != "..."]

    def sort_of(self, parameter: Parameter) -> str:
        argument = Argument(parameter, False)
        reduces = any(other.name == "op" for other in self.parameters)
        if reduces and parameter.name == "datatype" and self.function.chapter != "access":
            return "reduced"
        if argument.base[4:] in HANDLES:
            return handle_sort(argument, parameter)
        if argument.base == "MPI_Status":
            return status_sort(argument, parameter)
        if self.constants.family(self.function, parameter):
            return constant_sort(argument, parameter)
        if argument.sort == "weights":
            return "weights"
        if argument.base == "MPI_T_pvar_handle" and argument.scalar:
            return "counters"
        if parameter.arguments.get("limit", "").startswith("MPI_MAX_"):
            return "measured_text" if self.parameters[-1].name == "resultlen" else "text"
        return "plain"

    def convert(self, parameter: Parameter) -> Tuple[str, ...]:
        steps = CONVERSIONS[self.sort_of(parameter)]
        facts = {
            "type": Argument(parameter, False).base,
            "family": self.constants.family(self.function, parameter),
            "limit": parameter.arguments.get("limit"),
            "length": "{length}" in "".join(steps) and length_of(self.function, parameter),
        }
        spelt = (step.format_map(facts).replace("~", "weft_openmpi_") for step in steps)
        return tuple(step.replace("$", "@_").replace("@", parameter.name) for step in spelt)

    def converter_lines(self) -> List[str]:
        sort, _, direction = self.stem.partition("_")
        arguments = ", ".join(parameter.name for parameter in self.parameters)
        if sort == "Status":
            return [f'return weft_openmpi_copy_status({arguments}, "{self.function.name}");']
        sort = "Datatype" if sort == "Type" else sort
        return [f"return weft_openmpi_{direction}(WEFT_OPENMPI_{sort}, {arguments});"]

    def lines(self) -> List[str]:
        if is_converter(self.function):
            return self.converter_lines()
        steps = [self.convert(parameter) for parameter in self.parameters]
        callee = f"standard_{self.function.name}"
        if self.stem in ADAPTED:
            callee = f"weft_openmpi_{self.stem.lower()}"
        call = f"{callee}({', '.join(passed for _, passed, _ in steps)})"
        if "returns" in self.function.flags:
            return [f"return {call};"]
        lines = [before for before, _, _ in steps if before]
        lines.append(f"int error = {call};")
        lines += [after for _, _, after in steps if after]
        code = "weft_openmpi_tool_error_out(error)" if self.function.for_tools else "error"
        return [*lines, f"return {code};"]

    def define(self) -> str:
        first = f"P{self.function.name}"
        text = block(f"{self.function.result} {first}({signature(self.function)})", self.lines())
        for name in names_of(self.function):
            for alias in (a for a in (name, f"P{name}") if a != first):
                text += (
                    f'WEFT_EXPORT __typeof__({first}) {alias} __attribute__((alias("{first}")));\n'
                )
        return text


def entry_points(functions: List[Function], constants: Constants) -> str:
    text = BANNER + '#include "mpi/openmpi/layer.h"\n'
    return text + "".join(Layer(f, constants).define() for f in functions if is_provided(f))


def header(functions: List[Function]) -> str:
    """Declares the layer's functions, and those that they call."""
    text = BANNER + "#pragma once\n"
    for function in filter(is_provided, functions):
        text += f"WEFT_EXPORT {function.result} P{function.name}({signature(function)});\n"
        if not is_converter(function):
            text += f"{function.result} standard_{function.name}({function.signature});\n"
    return text


def version_script(functions: List[Function]) -> str:
    """Hides the standard ABI's entry points that the layer does not replace."""
    names = (function.name for function in functions if not is_provided(function))
    return "{ local:\n" + "".join(f"    {name}; P{name};\n" for name in names) + "};\n"
