"""Generates the bindings from the API table: python3 generate TABLE_FOLDER BUILD_FOLDER."""

import sys
from pathlib import Path
from typing import Dict, List

import c_binding
import fortran_entries
import fortran_modules
import openmpi_constants
import openmpi_entries
import openmpi_fortran
import openmpi_view
from table import Constant, Function, Table, TableError, read_constants


def for_openmpi(folder: Path, functions: List[Function], native: List[Constant]) -> Dict[str, str]:
    constants = openmpi_view.Constants(folder)
    files = {
        "constants.h": openmpi_constants.header(constants, native),
        "objects.c": openmpi_constants.objects(constants),
        "functions.h": openmpi_entries.header(functions),
        "entries.c": openmpi_entries.entry_points(functions, constants),
        "hidden.map": openmpi_entries.version_script(functions),
        "fortran.c": openmpi_fortran.entry_points(functions),
        "modules.inc": openmpi_fortran.module_symbols(constants),
    }
    return {f"generated/openmpi/{name}": text for name, text in files.items()}


def generate(folder: Path) -> Dict[str, str]:
    """The files, by their paths in the build tree."""
    table, constants = Table(folder).functions.values(), read_constants(folder)
    callbacks = [function for function in table if "typedef" in function.flags]
    functions = [function for function in table if "typedef" not in function.flags]
    shared = (folder.parent / "fortran/shared.inc").read_text()
    files = fortran_modules.files(functions, callbacks, constants, shared)
    files["include/mpi_constants.h"] = c_binding.constants_header(constants, callbacks)
    files["include/mpi_functions.h"] = c_binding.functions_header(functions)
    files["generated/api/meanings.h"] = c_binding.meanings_header(constants)
    for chapter in (path.stem for path in folder.glob("*.api")):
        members = [function for function in functions if function.chapter == chapter]
        files[f"generated/api/{chapter}.inc"] = c_binding.entry_points(members)
        files[f"generated/fortran/{chapter}.c"] = fortran_entries.entry_points(members)
    return {**files, **for_openmpi(folder, functions, constants)}


try:
    for name, text in generate(Path(sys.argv[1])).items():
        path = Path(sys.argv[2], name)
        # An unchanged file is left alone, so that what includes it is not rebuilt.
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
except TableError as error:
    sys.exit(str(error))
