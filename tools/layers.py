"""Checks that each folder of src/ includes only from itself and the layers beneath it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = "base fabric flow plan datatype boot engine modules control mpi cli".split()
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^/">]+)/')


def faults(source: Path) -> Iterator[str]:
    for path in sorted(source.glob("*/**/*.[ch]")):
        layer = path.relative_to(source).parts[0]
        if layer not in LAYERS:
            yield f"{path}: {layer} has no place among the layers"
            continue
        forbidden = [*LAYERS[LAYERS.index(layer) + 1 :], ".."]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and match[1] in forbidden:
                yield f"{path}:{number}: {layer} may not use {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if sys.argv[1:] else "src"))) or 0)
