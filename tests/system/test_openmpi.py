"""Holds Open MPI's ABI against Open MPI's, and runs programs that its wrappers have built."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

SANITIZE = os.environ.get("WEFT_TEST_SANITIZE")
LIBRARIES = ["mpi", "mpi_mpifh", "mpi_usempi_ignore_tkr", "mpi_usempif08"]

# What headers and modules can make a program import.
PUBLIC = re.compile(
    r"P?MPIX?_[A-Z][a-z]?(_[a-z][a-z_0-9]*|[a-z_0-9]+)(?<!_f)(?<!_f08)|P?MPI_Status_\w2f(08)?"
    r"|OMPI_(C_\w+|Affinity_str)|MPI_F(08)?_STATUS\w+|p?mpix?_\w+[^_](?<!_f90)_|ompi_f08_\w+"
    r"|__mpi_(f08_)?(types|callbacks)_MOD_(?!.*iso_c_binding)\w+"
)
# Constants of the header that both ABIs have alike, or that the layer has in C.
NOT_IN_THE_TABLE = re.compile(
    r"MPI_(SUCCESS|UNDEFINED|BOTTOM|IN_PLACE|\w+_IGNORE|ARGVS?_NULL|UNWEIGHTED|WEIGHTS_EMPTY"
    r"|\w+_FN(_NULL)?|T_\w+_NULL|T_PVAR_ALL_HANDLES|F_\w+|ATTR_PREDEFINED_KEY_MAX|INFO_KEY_\w+"
    r"|ERR_(PROC_FAILED\w*|REVOKED)|COMBINER_\w+_INTEGER)"
)


@pytest.fixture(scope="module", params=[4, 5])
def openmpi(request, run, root, need):
    """The folders of the headers and libraries: Debian's version 4, and conda-forge's 5."""
    if request.param == 4:
        need("mpicc.openmpi")
        include = Path(run("mpicc.openmpi", "--showme:incdirs").stdout.split()[0])
    else:
        need("micromamba")
        sys.path.append(str(root / "bench"))
        from peers import installed

        include = installed("openmpi") / "include"
    return include, include.parent / "lib"


@pytest.fixture(scope="module")
def table(root):
    """The rows of Weft's table of Open MPI's constants, by name."""
    lines = (root / "src/mpi/api/openmpi.txt").read_text().splitlines()
    rows = (line.partition("#")[0].split() for line in lines if line.startswith("MPI_"))
    return {name: values for name, *values in rows}


@pytest.fixture
def compiled(run, root, need, tmp_path):
    """Builds a program with one of Debian's wrappers, in the test's folder."""

    def compile_program(wrapper, source, *flags, name="program"):
        need(f"{wrapper}.openmpi")
        flags = [*flags, f"-fsanitize={SANITIZE}"] if SANITIZE else flags
        source = root / "tests/system/programs" / source
        run(f"{wrapper}.openmpi", "-w", f"-I{root}/tests", source, *flags, "-o", name, cwd=tmp_path)
        return tmp_path / name

    return compile_program


def exports(run, *libraries):
    """The size of each symbol."""
    listing = run("nm", "-D", "--defined-only", "--format=posix", *libraries).stdout
    rows = (line.split() for line in listing.splitlines())
    return {row[0]: int(row[3], 16) for row in rows if len(row) == 4}


def ours(run, build):
    return exports(run, *(build / f"lib/weft/openmpi/lib{name}.so.40" for name in LIBRARIES))


def test_every_public_symbol_is_there(run, build, openmpi):
    theirs = exports(run, *(openmpi[1] / f"lib{name}.so" for name in LIBRARIES))
    wanted = set(filter(PUBLIC.fullmatch, theirs))
    wanted.discard("pmpi_ineighbor_alltoallv_init_f08_")  # misspelt, so that nothing calls it
    assert len(wanted) > 2500
    assert wanted - ours(run, build).keys() == set()


def test_no_function_of_another_abi_is_there(run, build):
    assert not {"MPI_Abi_get_version", "MPI_Send_c", "MPI_Comm_toint"} & ours(run, build).keys()


def test_every_constant(run, build, openmpi, table, tmp_path):
    include, folder = openmpi
    header = run("cc", "-E", "-P", "-dD", f"-I{include}", include / "mpi.h").stdout
    macros = dict(re.findall(r"(?m)^#define (MPI_[A-Z0-9_]+) (.*)", header))
    listed = re.findall(r"\bMPI_[A-Z0-9_]+", "".join(re.findall(r"enum[^{;(]*{[^}]*}", header)))
    names = {name for name in [*macros, *listed] if "REMOVED" not in macros.get(name, "")}
    names = {name for name in names if name in table or not NOT_IN_THE_TABLE.fullmatch(name)}
    assert len(names) > 250 and names - table.keys() == set()

    objects = {name for name in names if len(table[name]) > 1}
    checks = [f"(void *){name} == (void *)&{table[name][1]}" for name in objects]
    checks += [f"{name} == {table[name][0]}" for name in names - objects]
    body = "".join(f'if (!({check})) puts("{check}");' for check in checks)
    (tmp_path / "a.c").write_text(f"#include <mpi.h>\n#include <stdio.h>\nint main() {{{body}}}")
    run("cc", "-w", "-O1", f"-I{include}", "a.c", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == ""

    fortran = "".join(path.read_text() for path in include.glob("mpif-*handles.h"))
    handles = dict(re.findall(r"parameter \((\w+)=(\d+)\)", fortran))
    assert len(handles) > 100 and handles == {name: table[name][0] for name in handles}

    sizes, their_sizes = ours(run, build), exports(run, folder / "libmpi.so")
    for symbol in (table[name][1] for name in objects):
        assert sizes[symbol] == their_sizes[symbol], symbol


@pytest.mark.parametrize("flags", [[], ["-fno-pie", "-no-pie"]], ids=["pie", "fixed"])
def test_c(run, compiled, tmp_path, flags):
    program = compiled("mpicc", "openmpi.c", *flags)
    assert "\nWeft" in run("mpiexec", "-n", 3, program, cwd=tmp_path).stdout


def test_cxx(run, compiled):
    assert "\nWeft" in run("mpiexec", "-n", 2, compiled("mpicxx", "classes.cc")).stdout


@pytest.mark.parametrize(
    "source",
    [["classic.F90", "-fallow-argument-mismatch"], ["classic.F90", "-DMODULE"], ["openmpi.f90"]],
    ids=["mpif.h", "mpi", "mpi_f08"],
)
def test_fortran(run, compiled, tmp_path, source):
    program = compiled("mpifort", *source, "-DOPEN_MPI", "-Wl,--no-as-needed")
    assert "\nWeft" in run("mpiexec", "-n", 3, program, cwd=tmp_path).stdout


def test_three_abis_share_a_job(run, root, compiled, program, tmp_path):
    standard = tmp_path / "standard"
    run("mpicc_abi", root / "tests/system/programs/hello.c", "-o", standard)
    programs = [compiled("mpicc", "hello.c"), ":", program("hello"), ":", standard]
    lines = run("mpiexec", *programs).stdout.splitlines()
    assert sorted(line.split()[0] for line in lines) == ["0/3", "1/3", "2/3"]


def test_rpath_loses(run, compiled, openmpi):
    hello = compiled("mpicc", "hello.c", f"-Wl,--disable-new-dtags,-rpath,{openmpi[1]}")
    assert run("weft", "exec", hello).stdout.endswith(" Weft\n")


def test_support_libraries_need_not_be_installed(run, compiled, tmp_path):
    absent = tmp_path / "libopen-pal.so.99"
    run("cc", "-shared", "-xc", "-", "-o", absent, f"-Wl,-soname,{absent.name}", input="")
    hello = compiled("mpicc", "hello.c", "-Wl,--no-as-needed", absent)
    absent.unlink()
    assert run("weft", "exec", hello).stdout.endswith(" Weft\n")


def test_a_tool_sees_each_call_once(run, compiled, tmp_path):
    (tmp_path / "tool.c").write_text(
        """#include <mpi.h>
        #include <stdio.h>
        void pmpi_barrier_(int *, int *);
        void mpi_barrier_(int *comm, int *code) { puts("Fortran"); pmpi_barrier_(comm, code); }
        int MPI_Barrier(MPI_Comm comm) { puts("C"); return PMPI_Barrier(comm); }
        void from_c_(void) { MPI_Barrier(MPI_COMM_WORLD); }"""
    )
    calls = ["MPI_Init(i)", "MPI_Barrier(MPI_COMM_WORLD, i)", "from_c()", "MPI_Finalize(i)"]
    (tmp_path / "a.f90").write_text("\ncall ".join(["use mpi", *calls]) + "\nend\n")
    tool = compiled("mpicc", tmp_path / "tool.c", "-shared", "-fPIC", name="libtool.so")
    program = compiled("mpifort", tmp_path / "a.f90", tool)
    assert run("mpiexec", "-n", 1, program).stdout == "Fortran\nC\n"


def test_python_loads_it_by_any_name(run, openmpi, unsanitized):
    script = f"""
from ctypes import *
mpi, size, module = CDLL("{openmpi[1]}/libmpi.so"), c_int(), c_char_p()
mpi.MPI_Init(None, None)
world = byref(c_char.in_dll(CDLL("libmpi.so"), "ompi_mpi_comm_world"))
CDLL("libmpi.so.40").MPI_Comm_size(world, byref(size))
assert mpi.weft_comm_set(world, b"barrier = dissemination") == 0
assert mpi.weft_get(world, 0, b"barrier", 0, byref(module)) == 0
print(size.value, module.value.decode())
mpi.MPI_Finalize()
"""
    assert run("mpiexec", "-n", 2, sys.executable, "-c", script).stdout == "2 dissemination\n" * 2


def test_a_bare_name_means_the_mpi_that_the_search_would_find(run, openmpi, tmp_path, unsanitized):
    source = """#include <dlfcn.h>
        int opened(void) { return !!dlsym(dlopen("libmpi.so", RTLD_NOW), "ompi_mpi_init"); }"""

    def finds_openmpi(run_path, library_path):
        flags = ["-shared", "-fPIC", "-o", tmp_path / "opener.so", f"-Wl,-rpath,{run_path}"]
        run("cc", "-xc", "-", *flags, input=source)
        script = f"import ctypes; print(ctypes.CDLL('{tmp_path}/opener.so').opened())"
        settings = {"LD_LIBRARY_PATH": library_path}
        return run("weft", "exec", sys.executable, "-c", script, env=settings).stdout == "1\n"

    (tmp_path / "listed").mkdir()
    (tmp_path / "listed/libmpi.so").symlink_to(openmpi[1] / "libmpi.so")
    assert finds_openmpi("/nowhere:$ORIGIN/listed", None)
    assert finds_openmpi("/nowhere", f"/nowhere:{tmp_path}/listed")
    assert not finds_openmpi("/nowhere", None)


def test_open_mpi_under_another_name_fails_the_job(run, compiled, tmp_path, unsanitized):
    hello = compiled("mpicc", "hello.c")
    library = re.search(r"libmpi\.so\.40 => (\S+)", run("ldd", hello).stdout)[1]
    shutil.copy(library, tmp_path / "libown.so.40")
    hello.write_bytes(hello.read_bytes().replace(b"libmpi.so.40", b"libown.so.40"))
    settings = {"LD_LIBRARY_PATH": tmp_path, "OMPI_MCA_ess_singleton_isolated": 1}
    result = run("mpiexec", "-n", 2, hello, env=settings, status=None)
    assert result.returncode and "0/1" not in result.stdout
    assert "Weft-cannot-replace-a-static-or-renamed-Open-MPI" in result.stderr


@pytest.mark.parametrize("launcher", [["mpiexec", "-n", 2], ["weft", "exec"]])
def test_a_static_program_is_refused_only_if_it_has_an_mpi(run, need, tmp_path, launcher):
    need("cc")

    def static(text):
        source = f'int main() {{ puts("{text}"); }}'
        run("cc", "-w", "-static", "-xc", "-", "-o", tmp_path / "static", input=source)
        return "./static"

    assert "plain" in run(*launcher, static("plain"), cwd=tmp_path).stdout
    result = run(*launcher, static("MPI_Init MPI_Comm_size"), cwd=tmp_path, status=1)
    assert result.stdout == "" and "is linked statically" in result.stderr
