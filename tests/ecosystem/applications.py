"""Small problems for Debian's applications, which are built for Open MPI."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from case import SIZES, Case

# Alternate charges on a lattice, so that the long-range solver's transforms are distributed too.
MOLTEN_SALT = """
units lj
atom_style charge
lattice sc 0.7
region box block 0 10 0 10 0 10
create_box 2 box
create_atoms 1 box
group odd id 1:1000:2
set group odd type 2
set type 1 charge 1
set type 2 charge -1
mass * 1
velocity all create 2.0 4711 loop geom
pair_style lj/cut/coul/long 2.5
pair_coeff * * 1 1
kspace_style pppm 1e-4
fix integrate all nve
dump positions all atom 50 positions.txt
thermo 20
run 100
write_restart salt.restart
"""


def lammps() -> Iterator[Case]:
    table = r"(?s)Step +Temp.*?(?=Loop time)"
    for ranks in SIZES:
        yield Case(
            "salt",
            ranks,
            ["lmp", "-in", "salt.in"],
            rf"(?s)on {ranks} procs for 100 steps.*Total wall time",
            "ERROR",
            files={"salt.in": MOLTEN_SALT},
            figures=table,
            tolerance=1e-7,
        )


WATER_TOPOLOGY = """
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
Water
[ molecules ]
SOL 864
"""
WATER_RUN = """
integrator = md
dt = 0.002
nsteps = 40
nstlog = 20
nstcalcenergy = 20
coulombtype = PME
rcoulomb = 0.8
rvdw = 0.8
gen-vel = yes
gen-seed = 4711
"""


def gromacs(build: Path) -> Iterator[Case]:
    """In double precision, where the order of a sum hardly shows. One of 4 ranks does only PME."""
    prepared = build / "ecosystem-water.tpr"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "topol.top").write_text(WATER_TOPOLOGY)
        Path(folder, "grompp.mdp").write_text(WATER_RUN)
        tile = ["genconf", "-f", "/usr/share/gromacs/top/spc216.gro", "-nbox", "2", "2", "1"]
        for step in ([*tile, "-o", "conf.gro"], ["grompp", "-o", str(prepared)]):
            subprocess.run(
                ["gmx_d", "-nobackup", *step], cwd=folder, check=True, capture_output=True
            )
    for ranks in SIZES:
        command = ["gmx_mpi_d", "mdrun", "-s", prepared, "-reprod", "-npme", str(ranks // 4)]
        yield Case(
            "water",
            ranks,
            command,
            rf"(?s)Using {ranks} MPI process.*Finished mdrun",
            "Fatal error",
            report="md.log",
            figures=r"Energies \(kJ/mol\)\n(.+\n)+",
            tolerance=1e-5,
        )


SILICON = """
&control
  pseudo_dir = '/usr/share/espresso/pseudo', outdir = '.', tstress = .true.
/
&system
  ibrav = 2, celldm(1) = 10.26, nat = 2, ntyp = 1, ecutwfc = 20, nbnd = 8
/
&electrons
  conv_thr = 1e-10
/
ATOMIC_SPECIES
Si 28.085 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.25 0.25 0.25
K_POINTS automatic
2 2 2 1 1 1
"""


def espresso() -> Iterator[Case]:
    """Divided by plane waves; at 4 ranks also by pools, or diagonalised by ScaLAPACK."""
    divisions = [("waves", ranks, []) for ranks in SIZES]
    divisions += [("pools", 4, ["-npool", "2"]), ("scalapack", 4, ["-ndiag", "4"])]
    for name, ranks, flags in divisions:
        yield Case(
            name,
            ranks,
            ["pw.x", *flags, "-input", "silicon.in"],
            rf"(?s)running on +{ranks} processor.*convergence has been achieved.*JOB DONE",
            "Error in routine",
            files={"silicon.in": SILICON},
            figures=r"! +total energy.*|highest occupied.*|P=.*",
            tolerance=1e-7,
        )


def hpcc() -> Iterator[Case]:
    example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    figures = r"(?m)^(Success|CommWorldProcs|HPL_(N|\wnorm\w)|PTRANS_residual|MPIFFT_(N|maxErr)"
    figures += r"|MPIRandomAccess\w*_(N|Errors))=.*"
    for ranks, rows in zip(SIZES, (1, 1, 2), strict=True):
        text = example
        for name, value in {"Ns": 400, "Ps": rows, "Qs": ranks // rows}.items():
            text = re.sub(rf"(?m)^\d+(?= +{name}$)", str(value), text)
        yield Case(
            "all",
            ranks,
            ["hpcc"],
            rf"(?s)Success=1.*CommWorldProcs={ranks}",
            files={"hpccinf.txt": text},
            report="hpccoutf.txt",
            figures=figures,
            tolerance=1e-5,
        )
