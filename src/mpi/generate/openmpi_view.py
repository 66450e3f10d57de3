"""How Open MPI's ABI sees the table: its constants, its functions and their arrays' lengths."""

import re
from pathlib import Path
from typing import Dict, List, NamedTuple

from table import Function, Parameter, entries

# What MPI gained after the version that Open MPI 5 provides. Programs that find these by name
# would take the library for another.
ABSENT = re.compile(
    r"MPI_(\w+_c|\w+_(to|from)int|Abi_\w+|Buffer_i?flush|\w+_(i?flush|..tach)_buffer|Remove_\w+"
    r"|Request_get_status_\w+|Status_.et_(source|tag|error)|Get_hw_resource_info"
    r"|Type_get_value_index|T_(event|source)_\w+|T_category_\w+_events)"
)

# The lengths of the arrays that are converted, where the table's are not plain parameters.
LENGTHS = {
    "sendtypes": "sendbuf == MPI_IN_PLACE ? 0 : weft_openmpi_peers(comm)",
    "recvtypes": "weft_openmpi_peers(comm)",
    "array_of_info": "weft_openmpi_has_rank(comm, root) ? count : 0",
    "Dist_graph_create_adjacent.sources": "indegree",
    "Dist_graph_create_adjacent.destinations": "outdegree",
}
NEIGHBOR_LENGTHS = {
    "sendtypes": "weft_openmpi_destinations(comm)",
    "recvtypes": "weft_openmpi_sources(comm)",
}


class Predefined(NamedTuple):
    name: str
    type: str
    size: int  # of its object
    fortran: int
    symbols: List[str]  # the first is the one that Weft gives to programs


class Constants:
    """The contents of api/openmpi.txt."""

    def __init__(self, folder: Path) -> None:
        self.families: Dict[str, Dict[str, int]] = {}
        self.users: Dict[str, str] = {}  # the family of each parameter that has one
        self.handles: List[Predefined] = []
        heading, details = "", [""]
        for _, lines in entries(folder / "openmpi.txt"):
            name, *words = re.sub(r"[][:]", "", " ".join(lines)).split()
            if lines[0].startswith("["):
                heading, details = name, words
                self.users.update({parameter: heading for parameter in details})
            elif heading.startswith("MPI_"):
                size, fortran = int(details[0]), int(words[0])
                self.handles.append(Predefined(name, heading, size, fortran, words[1:]))
            else:
                self.families.setdefault(heading, {})[name] = int(words[0])

    def family(self, function: Function, parameter: Parameter) -> str:
        if parameter.name.endswith("keyval"):
            return "key"
        return look_up(self.users, function, parameter)


def look_up(table: Dict[str, str], function: Function, parameter: Parameter) -> str:
    """By the parameter's name, which the function's may qualify."""
    stem = function.name.partition("_")[2]
    return table.get(f"{stem}.{parameter.name}", table.get(parameter.name, ""))


def length_of(function: Function, parameter: Parameter) -> str:
    lengths = NEIGHBOR_LENGTHS if "eighbor_all" in function.name else LENGTHS
    return look_up(lengths, function, parameter) or parameter.arguments["length"]


def is_converter(function: Function) -> bool:
    """Whether it converts between languages, which the standard ABI cannot do for Open MPI's."""
    return function.chapter == "conversion" and "mpich_only" in function.flags


def is_provided(function: Function) -> bool:
    if "extension" in function.flags:
        return "openmpi" in function.flags
    if "mpich_only" in function.flags:
        return is_converter(function)
    return not ABSENT.fullmatch(function.name)


def names_of(function: Function) -> List[str]:
    """Open MPI 4 has the persistent collectives as extensions."""
    if function.chapter == "collective" and function.name.endswith("_init"):
        return [function.name, function.name.replace("MPI_", "MPIX_")]
    return [function.name]
