"""The standard's calls in the API table that the suite does not time, and why.

A test fails for any call that the program does not make and that is not listed here. A pattern is a
chapter of src/mpi/api, or a chapter and a regular expression for some of its functions.
"""

import re

NOT_TIMED = {
    "bench/io.py times files": "file file_access file_datarep file_view",
    "Called once, or while a job starts or changes its processes": (
        "process environment session dynamic names hardware intercomm/.*_from_groups?"
    ),
    "For errors and tools": "errhandler errors tool tool_control tool_counter tool_event",
    "Reads or sets a field of an object": (
        "conversion info attribute type_inquiry type_recipe op/Op_commutative"
        " comm/.*(_info|compare|_inter|remote_.*) window/Win_[gs]et_(info|group)"
        " cartesian/Cart(_map|_get|dim_get) graph/.*(_get|_map|neighbors.*|test)"
        " group/Group_(size|rank) request/.*cancelled"
    ),
    "Shares its work with a call that is timed": (
        "group/Group_(intersection|excl|range_excl) graph/Graph_create"
        " type_constructor/Type_(dup|hvector|struct|hindexed|create_hindexed.*)"
        " request/Request_get_status_.* window/Win_(test|flush_local_all) buffered/.*"
    ),
    "Its time is that of the program's own callbacks": "generalized",
    "Not in the standard": "extension",
    "Converts for files that move between machines": "type_pack/.*_external.*",
}


def matches(pattern: str, call: str) -> bool:
    """`call` is a chapter and a function, such as group/MPI_Group_size."""
    chapter, _, functions = pattern.partition("/")
    return bool(re.fullmatch(f"{chapter}/MPI_({functions or '.*'})", call))
