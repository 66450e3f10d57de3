"""Holds Weft's ABIs against MPICH 5's, and runs each library's binaries on the other."""

import gzip
import re
import sys
from functools import cache

import pytest

ABIS = {"libmpi.so.12": [], "libmpi_abi.so.1": ["-DMPI_ABI"]}
both_abis = pytest.mark.parametrize("library", ABIS)

# Programs in tests/mpi that need nothing but MPI.
CHAPTERS = """callbacks communicators datatypes dynamic environment file_errors files leniency
    partitioned requests sessions tool topologies window_misuse""".split()

# Addresses of symbols, which `portable` tries, and what MPICH defines for its own use.
NOT_NUMBERS = re.compile(
    r"MPI_(\w*_FN|UNWEIGHTED|WEIGHTS_EMPTY|F(08)?_STATUS(ES)?_IGNORE|T_PVAR_ALL_HANDLES)"
    r"|MPI_(\w*INCLUDED|ABI|AINT_FMT_\w+|\w+_H|\w+_T|T_[A-Z_]*(?<!ERR)_INVALID)"
)

# Fortran's procedures that MPICH adds, or declares otherwise than the standard does.
NOT_AS_IN_MPICH = r"mpi_(\w+_(c2f|f2c|fn|fn_null)|address|pcontrol_f08|precv_init\w*)"


@pytest.fixture(scope="module")
def mpich(root, need):
    need("micromamba")
    sys.path.append(str(root / "bench"))
    from peers import installed

    return installed("mpich")


@pytest.fixture
def output_of(run, tmp_path):
    """The lines that a program prints, when it is compiled with the headers under a prefix."""

    def compile_and_run(compiler, name, text, prefix, *flags):
        (tmp_path / name).write_text(text)
        run(compiler, "-w", f"-I{prefix}/include", *flags, name, "-o", "program", cwd=tmp_path)
        return run(tmp_path / "program").stdout.splitlines()

    return compile_and_run


def exports(run, path, pattern):
    names = run("nm", "-D", "--defined-only", "--format=just-symbols", path).stdout.split()
    return {name for name in names if re.fullmatch(pattern, name)}


def header(run, prefix, *flags):
    return run("cc", "-E", "-P", *flags, f"-I{prefix}/include", prefix / "include/mpi.h").stdout


@both_abis
def test_exports(run, build, mpich, library):
    ours, theirs = (exports(run, p / "lib" / library, r"P?MPI_\w+") for p in (build, mpich))
    assert len(theirs) > 1300
    assert sorted(theirs - ours) == []
    assert sorted(name for name in ours - theirs if name[0] != "P") == []


def test_extensions_are_exported(run, build, mpich):
    ours, theirs = (exports(run, p / "lib/libmpi.so.12", r"P?MPIX_\w+") for p in (build, mpich))
    assert theirs and sorted(theirs - ours) == []


def test_fortran_exports(run, build, mpich):
    pattern = r"p?mpir?_\w*[^_]_|mpipriv._|mpifcmb[59a]_|__mpi_sizeofs_\w+"  # as gfortran spells
    ours, theirs = (exports(run, p / "lib/libmpifort.so.12", pattern) for p in (build, mpich))
    assert len(theirs) > 2000
    assert sorted(theirs - ours) == []


@both_abis
def test_constants_and_layouts(run, build, mpich, output_of, library):
    text = header(run, mpich, "-dD", *ABIS[library])
    names = set(re.findall(r"#define (MPI_[A-Z0-9_]+) +\S", text))
    names |= set(re.findall(r"\b(MPI_[A-Z0-9_]+) *=", text))
    values = [n for n in sorted(names) if re.search(r"INT\d+_T", n) or not NOT_NUMBERS.fullmatch(n)]
    assert len(values) > 300
    types = sorted(set(re.findall(r"typedef [^;({]*?\b(MPI_\w+);|\} *(MPI_\w+);", text)))
    values += [f"{op}({''.join(name)})" for name in types for op in ("sizeof", "_Alignof")]
    values += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    lines = "".join(f'printf("%s %ld\\n", "{value}", (long)({value}));\n' for value in values)
    source = f"#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main() {{\n{lines}}}"
    ours, theirs = (output_of("cc", "a.c", source, p, *ABIS[library]) for p in (build, mpich))
    assert ours == theirs


@both_abis
def test_prototypes(run, build, mpich, library):
    """A prototype of Weft's that differs from MPICH's is an error to the compiler."""
    ours = (build / "include/mpi_functions.h").read_text()
    source = "#include <mpi.h>\n" + re.sub(r"(P?MPI_\w+)\(", r"(\1)(", ours)  # some are macros
    run("cc", "-fsyntax-only", "-w", f"-I{mpich}/include", *ABIS[library], "-xc", "-", input=source)


@pytest.mark.parametrize("flags", [["-xc", "-std=c89"], ["-xc++", "-std=c++11"]], ids=["c", "cxx"])
@both_abis
def test_header_is_clean(run, library, flags):
    strict = ["-fsyntax-only", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
    run("mpicc", *strict, *ABIS[library], *flags, "-", input="#include <mpi.h>\n")


def test_fortran_constants(build, mpich, output_of):
    names = re.findall(r"PARAMETER *\((MPI_\w+) *=", (mpich / "include/mpif.h").read_text())
    assert len(names) > 250
    lines = "".join(f"print *, '{name}', {name}\n" for name in names)
    source = f"implicit none\ninclude 'mpif.h'\n{lines}end\n"
    ours, theirs = (output_of("gfortran", "a.f90", source, p) for p in (build, mpich))
    assert ours == theirs


@cache
def interfaces(module):
    """Each procedure in one of gfortran's module files, with its dummy arguments."""
    stack = [[]]
    for token in re.findall(
        r"[()]|'[^']*'|[^\s()]+", gzip.decompress(module.read_bytes()).decode()
    ):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token.strip("'").lower()
            stack[-1].append(item)
    table = stack[0][-2]
    symbols = {table[i]: (table[i + 1], table[i + 5]) for i in range(0, len(table), 6)}

    def describe(number):
        name, (attributes, _, (base, kind, *_), _, _, _, shape, *_) = symbols[number]
        name = {"indx": "index", "err": "error"}.get(name, name)  # MPICH has its own for these
        if (
            attributes[0] == "procedure"
            or base == "assumed"
            or attributes[6] != "0"
            or name == "baseptr"
        ):
            return name, "any"
        kind = symbols[kind][0] if base == "derived" else kind
        return name, base, kind, shape[0] if shape else "scalar", "optional" in attributes

    return {
        name: [describe(number) for number in body[5]]
        for name, body in symbols.values()
        if name.startswith("mpi_") and body[0][0] == "procedure" and "external" in body[0]
    }


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_fortran_interfaces(build, mpich, module):
    ours, theirs = (interfaces(p / f"include/{module}.mod") for p in (build, mpich))
    assert len(theirs) > 400
    names = [name for name in theirs if not re.fullmatch(NOT_AS_IN_MPICH, name)]
    assert {n: (ours.get(n), theirs[n]) for n in names if ours.get(n) != theirs[n]} == {}


def compile_with(run, root, prefix, wrapper, source, target):
    compilers = {"MPICH_CC": "cc", "MPICH_CXX": "c++", "MPICH_FC": "gfortran"}
    words = [root / "tests" / source, f"-I{root}/tests", "-D_GNU_SOURCE", "-o", target]
    words += [f"-Wl,-rpath,{prefix}/lib"] * (not wrapper.endswith(".mpich"))
    run(prefix / "bin" / wrapper, *words, env=compilers)
    return target


@pytest.mark.parametrize("wrapper", ["mpicc", "mpicc_abi"])
def test_mpichs_binary_runs_on_weft(run, root, mpich, tmp_path, wrapper, unsanitized):
    program = compile_with(run, root, mpich, wrapper, "system/programs/portable.c", tmp_path / "a")
    assert "Weft" in run("mpiexec", "-n", 3, program, cwd=tmp_path).stdout


def run_on_mpich(run, mpich, program):
    settings = {"LD_LIBRARY_PATH": mpich / "lib", "FI_TCP_IFACE": "lo", "UCX_NET_DEVICES": "lo"}
    launcher = [mpich / "bin/mpiexec", "-hosts", "127.0.0.1", "-iface", "lo"]
    return run(*launcher, "-n", 2, program, cwd=program.parent, env=settings).stdout


@pytest.mark.parametrize("wrapper", ["mpicc", "mpicc_abi"])
def test_wefts_binary_runs_on_mpich(run, root, build, mpich, tmp_path, wrapper, unsanitized):
    program = compile_with(run, root, build, wrapper, "system/programs/portable.c", tmp_path / "a")
    version = run_on_mpich(run, mpich, program)
    assert version.startswith("MPICH") and "Weft" not in version


def test_mpich_is_as_lenient_as_its_abi_is_here(run, root, build, mpich, tmp_path, unsanitized):
    run_on_mpich(
        run, mpich, compile_with(run, root, build, "mpicc", "mpi/leniency.c", tmp_path / "a")
    )


@pytest.mark.parametrize("wrapper", ["mpicc", "mpicc_abi"])
def test_the_version_tells_julia_the_abi(run, root, build, tmp_path, wrapper):
    program = compile_with(run, root, build, wrapper, "system/programs/portable.c", tmp_path / "a")
    version = run("mpiexec", "-n", 2, program, cwd=tmp_path).stdout
    assert version.startswith("MPICH") and version.splitlines()[1].startswith("Weft ")
    assert version.startswith("MPICH Version:\t5.0.0\n") == (wrapper == "mpicc")
    assert ("--enable-mpi-abi" in version) == (wrapper == "mpicc_abi")


@pytest.mark.parametrize("name", CHAPTERS)
def test_chapters_in_the_standard_abi(run, root, build, tmp_path, name):
    program = compile_with(run, root, build, "mpicc_abi", f"mpi/{name}.c", tmp_path / "a")
    ranks = re.search(r"// ranks:.*?(\d+)\n", (root / f"tests/mpi/{name}.c").read_text())[1]
    run("mpiexec", "-n", ranks, program, cwd=tmp_path)


@pytest.mark.parametrize("version", [4, 5])
def test_mpichs_cxx_library_runs_on_weft(run, root, mpich, need, tmp_path, version, unsanitized):
    need("mpicxx.mpich")
    wrapper = "mpicxx" if version == 5 else "/usr/bin/mpicxx.mpich"
    program = compile_with(run, root, mpich, wrapper, "system/programs/classes.cc", tmp_path / "a")
    assert "Weft" in run("mpiexec", "-n", 2, program).stdout


def test_extensions(run, root, mpich, tmp_path, unsanitized):
    source = "system/programs/extensions.c"
    run("mpiexec", "-n", 3, compile_with(run, root, mpich, "mpicc", source, tmp_path / "a"))
