"""An installed Weft can be moved, and builds find it rather than the system's MPICH."""

import os
import re
import shlex
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("unsanitized")


@pytest.fixture(scope="module")
def prefix(run, root, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(root / "packaging/install", build, folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def there(run, prefix, root, tmp_path):
    """Runs a command in a folder that holds hello.c, with the installed Weft first on the paths."""
    shutil.copy(root / "tests/system/programs/hello.c", tmp_path)
    env = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig:{tmp_path}",
    }
    return lambda *words: run(*words, env=env, cwd=tmp_path).stdout


@pytest.fixture
def check_linked(there, prefix):
    """The program must find Weft by itself, without mpiexec's redirection."""

    def check(program):
        assert f"{prefix}/lib" in there("ldd", program).replace("pkgconfig/../../", "")
        assert there(program).endswith(" Weft\n")

    return check


def test_the_tree_is_whole_and_stands_alone(there, prefix, build):
    for name in "weft mpiexec mpirun mpicc mpicxx mpifort mpicc_abi".split():
        assert os.access(prefix / "bin" / name, os.X_OK)
    assert "2 ranks" in there("weft", "doctor")
    for path in [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]:
        assert str(build) not in there("sh", "-c", 'ldd "$0" || cat "$0"', path)


@pytest.mark.parametrize("wrapper", ["mpicc", "mpicxx", "mpicc_abi"])
def test_wrappers(there, check_linked, wrapper):
    there(wrapper, "-v")
    there(wrapper, "-c", "hello.c")
    there(wrapper, "hello.o", "-o", "hello")
    check_linked("./hello")


def test_a_wrapper_shows_words_as_a_shell_reads_them(there, prefix):
    words = ['-DTEXT="a $b"', "-I/some where", "it's.c"]
    shown = there("mpicc", "-show", "-cc=clang", "-c", *words)
    read_back = there("sh", "-c", f"printf '%s\\n' {shown}").splitlines()
    assert read_back == ["clang", f"-I{prefix}/include", "-c", *words]


def test_cmake(there, check_linked, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(hello C CXX)
        find_package(MPI 5.0 REQUIRED)
        message(STATUS "launcher ${MPIEXEC_EXECUTABLE}")
        add_executable(hello hello.c)
        target_link_libraries(hello MPI::MPI_C)""")
    assert f"launcher {prefix}/bin/mpiexec" in there("cmake", "-B", "out")
    there("cmake", "--build", "out")
    check_linked("out/hello")


def test_meson(there, need, check_linked, tmp_path):
    need("meson")
    (tmp_path / "meson.build").write_text("""
        project('hello', 'c')
        executable('plain', 'hello.c', dependencies: dependency('mpi'))
        executable('hello', 'hello.c', dependencies: dependency('mpi', method: 'config-tool'))""")
    (tmp_path / "ompi-c.pc").write_text(
        "Name: other\nDescription: MPI\nVersion: 4\nLibs: -lmpich\n"
    )
    there("meson", "setup", "out")
    there("meson", "compile", "-C", "out")
    check_linked("out/plain")
    check_linked("out/hello")


def test_autoconf(there, need, check_linked, tmp_path):
    need("autoconf")
    (tmp_path / "configure.ac").write_text("""
        AC_INIT([hello], [1])
        AC_PROG_CC([mpicc cc])
        AC_CHECK_DECL([WEFT_MPI], [], [AC_MSG_ERROR([not Weft])], [#include <mpi.h>])
        AC_SEARCH_LIBS([MPI_Init], [mpich mpi], [], [AC_MSG_ERROR([no MPI])])
        $CC $CFLAGS hello.c -o hello $LIBS""")
    there("autoconf")
    there("./configure")
    check_linked("./hello")


@pytest.mark.parametrize("name", ["weft", "mpi", "mpich", "weft-abi"])
def test_pkg_config(there, check_linked, name):
    there(
        "cc",
        "hello.c",
        "-o",
        "hello",
        *shlex.split(there("pkg-config", "--cflags", "--libs", name)),
    )
    check_linked("./hello")


@pytest.mark.parametrize("shared", ["/usr/local/", "/usr"])
def test_a_prefix_that_the_system_searches_gets_only_wefts_names(
    run, root, build, tmp_path, shared
):
    run(root / "packaging/install", build, shared, env={"DESTDIR": tmp_path})
    top = tmp_path / shared[1:]
    outside = [path for path in top.rglob("*") if not path.is_relative_to(top / "lib/weft")]
    for path in outside:
        assert path.is_dir() or "weft" in str(path.relative_to(top)) and path.exists()
    assert os.listdir(top / "lib") == ["weft"]
    assert "-lmpi_abi" in run(top / "bin/mpicc_abi.weft", "-show").stdout
    checked = run(top / "bin/weft", "doctor", env={"PATH": f"{top}/bin:/usr/bin"}).stdout
    assert re.search(r"(?m)^mpiexec +ok .*/mpiexec.weft$", checked)


def test_the_module(run, need, prefix):
    need("modulecmd", "man")
    script = """eval "$(modulecmd sh use "$0")"; eval "$(modulecmd sh load weft)"
        command -v mpicc; man -w mpiexec; manpath -q"""
    env = {"PATH": "/usr/bin", "MANPATH": None}
    found = run("sh", "-ec", script, prefix / "share/modules/modulefiles", env=env).stdout.split()
    assert found[:2] == [f"{prefix}/bin/mpicc", f"{prefix}/share/man/man1/mpiexec.1"]
    assert "/usr/share/man" in found[2].split(":")


@pytest.mark.parametrize(
    "name, command",
    [
        ("weft", "weft --help"),
        ("weft-replay", "weft replay --help"),
        ("weft-exec", "weft exec --help"),
        ("weft-policy-check", "weft policy check --help"),
        ("mpirun", "mpiexec -help"),
        ("mpifort", "mpicc -help"),
    ],
)
def test_a_manual_page_has_all_of_the_help(run, need, prefix, name, command):
    need("man")
    shown = run("man", "--warnings", "-M", prefix / "share/man", name, env={"MANWIDTH": 200})
    words = set(re.findall(r"[\w=-]+", run(*command.split()).stdout)) - {"usage"}
    assert words <= set(re.findall(r"[\w=-]+", shown.stdout)) and not shown.stderr


@pytest.fixture
def complete(there, prefix):
    script = '. "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _weft_complete; echo "${COMPREPLY[@]}"'
    file = prefix / "share/bash-completion/completions/weft"
    return lambda line: there("bash", "-c", script, file, line).split()


@pytest.mark.parametrize(
    "line, offered",
    [
        ("weft s", "status set simulate schedule submit"),
        ("weft help po", "policy"),
        ("weft policy ", "check"),
        ("weft  map a --ht", "--html"),
        ("weft map ", ""),
        ("weft set job --policy ", ""),
        ("weft set --timeout 3 job transp", "transport="),
        ("weft set job flow=c", "credit"),
        ("weft modules fil", "filter"),
        ("weft exec ./app --h", ""),
        ("mpiexec -n 2 -host", "-hosts -hostfile"),
        ("mpiexec --rank", "--rank-by --rankfile"),
        ("mpiexec -n 2 --bind-to n", "none numa"),
    ],
)
def test_completion(complete, line, offered):
    assert sorted(complete(line)) == sorted(offered.split())


def test_completion_of_a_job(complete, start, program, eventually):
    name = f"tab-{os.getpid()}"
    start("mpiexec", "-n", 1, program("hello"), "hang", env={"WEFT_JOB": name})
    eventually(lambda: complete(f"weft status {name}") == [name])
