"""Runs a command line under a real launcher, on made-up hosts, and returns where its ranks went.

Every host is this one under another name, in a network namespace that leads nowhere. Each sees
a machine that hwloc describes, and affinity.c records the bindings that the launcher asks for.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import MACHINES, REFUSED, Case, Place, spell

HOSTS = "a b c d".split()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft"  # `make bench`'s
OPEN_MPI = ["--allow-run-as-root", "--mca", "plm_rsh_agent", "{rsh}"]
COMMANDS = {
    "ompi4": ["mpiexec.openmpi", *OPEN_MPI],
    "ompi5": [f"{CACHE}/openmpi/bin/mpirun", *OPEN_MPI],
    "hydra4": ["mpiexec.hydra", "-launcher", "rsh", "-launcher-exec", "{rsh}"],
    "hydra5": [f"{CACHE}/mpich/bin/mpiexec", "-launcher", "rsh", "-launcher-exec", "{rsh}"],
    "intel": [f"{CACHE}/intel/bin/mpiexec.hydra", "-bootstrap", "fork"],
}
# Open MPI 5's daemons will not use loopback. Both ends of this link are in the namespace.
NETWORK = """ip link set lo up && ip link add near up type veth peer name far &&
    ip link set far up && ip address add 192.0.2.1/24 dev near"""
RSH = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
mkdir -p "$BINDINGS/$host"
export TMPDIR="$BINDINGS/$host"
exec unshare -u sh -c "hostname $host; $*"
"""
RANK = """#!/bin/sh
read -r host </proc/sys/kernel/hostname
[ ! -e "$BINDINGS/$$" ] || read -r processors <"$BINDINGS/$$"
echo "@ ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} $host ${0##*/} $processors"
"""


def isolate() -> None:
    """Starts this script again in namespaces of its own, as host a."""
    if os.uname().nodename != HOSTS[0]:
        setup = f'{NETWORK} && hostname {HOSTS[0]} && exec "$@"'
        os.execvp(
            "unshare", ["unshare", "-rnmu", "sh", "-c", setup, "sh", sys.executable, *sys.argv]
        )


def is_installed(launcher: str) -> bool:
    return shutil.which(COMMANDS[launcher][0]) is not None


class Bench:
    """The files that the launchers need. Make one only after isolate()."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name, text in {"rsh": RSH, "x": RANK, "y": RANK}.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        names = [f"127.0.0.{number} {name}\n" for number, name in enumerate(HOSTS, 2)]
        (folder / "names").write_text("127.0.0.1 localhost\n" + "".join(names))
        subprocess.run(["mount", "--bind", folder / "names", "/etc/hosts"], check=True)
        source = Path(__file__).with_name("affinity.c")
        shim = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", folder / "affinity.so"]
        subprocess.run(shim, check=True)
        for name, machine in MACHINES.items():
            export = ["lstopo-no-graphics", "--input", machine.shape, folder / f"{name}.xml"]
            subprocess.run(export, check=True)

    def map_of(self, launcher: str, case: Case) -> str:
        """If the launcher refuses the line, this gives REFUSED and its complaint."""
        command = [word.format(rsh=self.folder / "rsh") for word in COMMANDS[launcher]]
        # A daemon may outlive its launcher by a moment, and still be writing there.
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as scratch:
            variables, words = case.prepare(Path(scratch))
            environment = {
                "PATH": f"{self.folder}:{os.environ['PATH']}",
                "HOME": scratch,
                "TMPDIR": scratch,
                "BINDINGS": scratch,
                "LD_PRELOAD": str(self.folder / "affinity.so"),
                "HWLOC_XMLFILE": str(self.folder / f"{case.machine}.xml"),
                "HWLOC_THISSYSTEM": "1",
                "HWLOC_PLUGINS_PATH": "",
                **variables,
            }
            result = subprocess.run(
                ["timeout", "-k", "5", "20", *command, *words],
                env=environment,
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        complaint = " ".join((result.stdout + result.stderr).replace("--", "").split())
        lines = [shlex.split(line) for line in result.stdout.splitlines() if line.startswith("@ ")]
        if not lines:  # Open MPI 5's status is no guide, since its daemons may fail as they end
            return f"{REFUSED} {complaint[:400]}"
        lines.sort(key=lambda words: int(words[1]))
        places = [Place(host, name, {*map(int, cpus)}) for _, _, host, name, *cpus in lines]
        return spell(places, case.machine)
