"""Generates the bindings from the API table: python3 generate TABLE_FOLDER BUILD_FOLDER."""

import sys
from pathlib import Path

import c_binding
import fortran_entries
import fortran_modules
from table import TableError, read_constants, read_functions


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that what includes it is not rebuilt."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def generate(folder: Path, build: Path) -> None:
    functions, constants = read_functions(folder), read_constants(folder)
    write(build / "include/mpi_constants.h", c_binding.constants_header(constants))
    write(build / "include/mpi_functions.h", c_binding.functions_header(functions))
    for chapter in sorted(path.stem for path in folder.glob("*.api")):
        members = [function for function in functions if function.chapter == chapter]
        write(build / f"generated/api/{chapter}.inc", c_binding.entry_points(members))
        write(build / f"generated/fortran/{chapter}.c", fortran_entries.entry_points(members))
    shared = (folder.parent / "fortran/shared.inc").read_text()
    for name, text in fortran_modules.files(functions, constants, shared).items():
        write(build / name, text)


if __name__ == "__main__":
    try:
        generate(Path(sys.argv[1]), Path(sys.argv[2]))
    except TableError as error:
        sys.exit(str(error))
