"""layers BUILD: checks that each part of src/ uses only itself and the parts before it.

Includes are read from the source. Calls are read from the library's objects in BUILD, since a
function can be declared in one part and defined in a later one. Within control, no files may call
each other in a circle. The headers of a slot's modules are private to src/modules, but for those in
SHARED.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ENGINE = [f"engine/{part}" for part in "core peer host channel p2p coll rma migrate".split()]
CONTROL = [f"control/{part}" for part in "policy choice report command".split()]
LAYERS = [
    *"base heap fabric flow plan datatype boot".split(),
    *ENGINE,
    *"engine modules".split(),
    *CONTROL,
    *"control mpi launch cli".split(),
]
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+/[^"]+)"')
SOURCE = Path("src")
# The list of modules; and the sockets by which jobs, agents and rank proxies find each other.
SHARED = {
    "modules/modules.h",
    *(f"modules/transport/net/{name}.h" for name in "address handshake net port pulse".split()),
}


def layer_of(path: Path) -> int | None:
    """Of a path from src/."""
    for depth in (2, 1):
        name = "/".join(path.parent.parts[:depth])
        if name in LAYERS and (name not in ("engine", "control") or len(path.parts) == 2):
            return LAYERS.index(name)
    return None


def is_private_from(header: str, user: Path) -> bool:
    """Both are paths from src/."""
    if not header.startswith("modules/") or header in SHARED:
        return False
    if user.parts[0] != "modules":
        return True
    is_batch_header = header.startswith("modules/batch/")
    return is_batch_header and user.parts[1] not in ("batch", "modules.c")


def include_faults() -> Iterator[str]:
    for path in sorted(SOURCE.glob("*/**/*.[ch]")):
        own = layer_of(path.relative_to(SOURCE))
        if own is None:
            yield f"{path}: its folder has no place among the layers"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (".." in match[1] or (layer_of(Path(match[1])) or 0) > own):
                yield f"{path}:{number}: {LAYERS[own]} may not include {match[1]}"
            elif match and is_private_from(match[1], path.relative_to(SOURCE)):
                yield f"{path}:{number}: {match[1]} is private to its modules"


def read_uses(build: Path) -> dict[Path, dict[Path, str]]:
    """For each source file of the library, the files that it uses, each with one such symbol."""
    folder = build / "src/CMakeFiles/weft.dir"
    homes: dict[str, Path] = {}
    wanted: dict[Path, list[str]] = {}
    for built in sorted(folder.glob("**/*.c.o")):
        source = built.relative_to(folder).with_suffix("")
        if not (SOURCE / source).exists():
            continue
        listing = subprocess.check_output(["nm", "-gP", built], text=True)
        symbols = [line.split()[:2] for line in listing.splitlines()]
        wanted[source] = [name for name, kind in symbols if kind == "U"]
        homes.update({name: source for name, kind in symbols if kind != "U"})
    if not wanted:
        sys.exit(f"layers: {build} has not been built")
    return {
        source: {homes[name]: name for name in names if name in homes}
        for source, names in wanted.items()
    }


def call_faults(uses: dict[Path, dict[Path, str]]) -> Iterator[str]:
    for source, used in uses.items():
        for home, name in used.items():
            if (layer_of(home) or 0) > (layer_of(source) or 0):
                yield f"{SOURCE / source}: may not use {name}, which is defined in {home}"
    control = {source: set(used) for source, used in uses.items() if source.parts[0] == "control"}
    try:
        graphlib.TopologicalSorter(control).prepare()
    except graphlib.CycleError as circle:
        yield "these call each other in a circle: " + ", ".join(map(str, circle.args[1]))


if __name__ == "__main__":
    faults = [*include_faults(), *call_faults(read_uses(Path(sys.argv[1])))]
    sys.exit("\n".join(faults) or 0)
