"""Fortran's three bindings, in programs built with Weft's mpifort and with MPICH's."""

import pytest

BINDINGS = {
    "mpif.h": ["classic.F90", "-std=legacy", "-w"],
    "mpi": ["classic.F90", "-DMODULE"],
    "mpi_f08": ["modern.f90", "-std=f2018"],
}


@pytest.mark.parametrize("compiler", ["mpifort", "mpifort.mpich"])
@pytest.mark.parametrize("binding", BINDINGS)
def test_program(run, root, need, request, tmp_path, binding, compiler):
    if compiler != "mpifort":
        request.getfixturevalue("unsanitized")
        need(compiler)
    source, *flags = BINDINGS[binding]
    run(compiler, root / "tests/system/programs" / source, *flags, cwd=tmp_path)
    assert "Weft" in run("mpiexec", "-n", 3, "./a.out", cwd=tmp_path).stdout


def test_header_suits_fixed_form(run, tmp_path):
    (tmp_path / "a.f").write_text("      IMPLICIT NONE\n      INCLUDE 'mpif.h'\n      END\n")
    run("mpifort", "-fsyntax-only", "-std=f2008", "-Werror=line-truncation", tmp_path / "a.f")


def test_wrong_handle_does_not_compile(run, tmp_path):
    (tmp_path / "a.f90").write_text("use mpi_f08\ncall MPI_Barrier(MPI_INTEGER)\nend\n")
    assert "mpi_barrier" in run("mpifort", "-fsyntax-only", tmp_path / "a.f90", status=1).stderr


def test_tool_in_c_sees_fortran_calls(run, tmp_path):
    tool = 'int MPI_Barrier(MPI_Comm comm) { puts("seen"); return PMPI_Barrier(comm); }'
    (tmp_path / "tool.c").write_text(f"#include <mpi.h>\n#include <stdio.h>\n{tool}\n")
    calls = (
        "MPI_Init()",
        "MPI_Barrier(MPI_COMM_SELF)",
        "PMPI_Barrier(MPI_COMM_SELF)",
        "MPI_Finalize()",
    )
    (tmp_path / "a.f90").write_text("\ncall ".join(["use mpi_f08", *calls]) + "\nend\n")
    run("mpifort", "a.f90", "tool.c", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "seen\n"


def test_datarep_and_spawn(run, root, tmp_path):
    run("mpifort", root / "tests/system/programs/offspring.f90", cwd=tmp_path)
    run("mpiexec", "-n", 1, "./a.out", cwd=tmp_path)
