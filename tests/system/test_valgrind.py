"""A right program is clean under valgrind's memcheck, and a wrong one is still caught."""

import pytest

pytestmark = pytest.mark.usefixtures("unsanitized")

MEMCHECK = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full"]


@pytest.fixture(autouse=True)
def valgrind(need):
    need("valgrind")


def test_a_program_without_mpi(run):
    assert run("mpiexec", "-n", 1, *MEMCHECK, "true").stderr == ""


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_messages_and_windows(run, program, transport):
    steps = [program("talk"), "ring", "sizes", "window"]
    result = run("mpiexec", "-n", 2, *MEMCHECK, *steps, env={"WEFT_TRANSPORT": transport})
    assert result.stderr == ""


def test_a_part_that_is_loaded_later(run, build):
    splits_by_hardware = build / "tests/mpi_hardware"
    assert run("mpiexec", "-n", 1, *MEMCHECK, splits_by_hardware).stderr == ""


def test_a_binary_for_mpich(run, need, root, tmp_path):
    need("mpicc.mpich")
    run("mpicc.mpich", root / "tests/system/programs/hello.c", "-o", tmp_path / "hello")
    result = run("mpiexec", "-n", 2, *MEMCHECK, tmp_path / "hello")
    assert (result.stdout.count("Weft"), result.stderr) == (2, "")


def test_a_wrong_free_is_found_even_after_a_restart_for_room(run, tmp_path):
    storage = '__attribute__((tls_model("initial-exec"))) __thread char cache[20000];'
    library, wrong = tmp_path / "libcache.so", tmp_path / "wrong"
    source = f"{storage} char *get_cache(void) {{ return cache; }}"
    run("cc", "-shared", "-fPIC", "-o", library, "-xc", "-", input=source)
    source = "void free(void *); char *get_cache(void); int main(void) { free(get_cache()); }"
    run("cc", "-o", wrong, "-xc", "-", "-xnone", library, input=source)
    result = run("mpiexec", "-n", 1, *MEMCHECK, wrong, status=9)
    assert result.stderr.count("Invalid free") == 1
