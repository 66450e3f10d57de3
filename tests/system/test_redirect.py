"""Programs that were built for MPICH, or load it by name, run on Weft."""

import os
import sys

import pytest

pytestmark = pytest.mark.usefixtures("unsanitized")

LAUNCHERS = [["mpiexec", "-n", 1], ["weft", "exec"]]


@pytest.fixture
def for_mpich(run, need, root, tmp_path):
    """Builds hello.c with MPICH's wrapper."""
    need("mpicc.mpich")

    def compile_hello(*flags):
        run("mpicc.mpich", root / "tests/system/programs/hello.c", "-o", tmp_path / "hello", *flags)
        return tmp_path / "hello"

    return compile_hello


def shared_library(run, path, source, *flags, compiler="cc"):
    run(compiler, "-shared", "-fPIC", "-o", path, "-xc", "-", "-xnone", *flags, input=source)
    return path


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_binary_for_mpich(run, for_mpich, launcher):
    assert run(*launcher, for_mpich()).stdout.endswith(" Weft\n")


def test_rpath_and_library_path_lose(run, build, root, tmp_path):
    names = "Init Finalize Abort Comm_rank Comm_size Comm_get_attr Sendrecv Get_processor_name"
    other = "".join(f"void MPI_{name}(void) {{ _Exit(9); }}" for name in names.split())
    source = f"#include <stdlib.h>\n{other} void MPI_Get_library_version(void) {{}}"
    library = shared_library(run, tmp_path / "libmpi.so.12", source, "-Wl,-soname,libmpi.so.12")
    hello, rpath = tmp_path / "hello", f"-Wl,--disable-new-dtags,-rpath,{tmp_path}"
    run(
        "cc",
        f"-I{build}/include",
        root / "tests/system/programs/hello.c",
        library,
        rpath,
        "-o",
        hello,
    )
    run(hello, status=9)
    output = run("mpiexec", "-n", 2, "-env", "LD_LIBRARY_PATH", tmp_path, hello).stdout
    assert output.count("Weft") == 2


def test_a_linked_profiling_tool_still_sees_calls(run, for_mpich, tmp_path):
    source = """#include <mpi.h>
        #include <stdio.h>
        int MPI_Finalize(void) { puts("tool"); return PMPI_Finalize(); }"""
    tool = shared_library(run, tmp_path / "libtool.so", source, compiler="mpicc.mpich")
    output = run("mpiexec", "-n", 2, for_mpich(tool)).stdout
    assert (output.count("tool"), output.count("Weft")) == (2, 2)


@pytest.mark.parametrize("name", ["libmpich.so.12", "libmpi.so", "/elsewhere/libmpi.so.12.4.1"])
def test_python_loads_weft_once(run, name):
    script = f"""
import ctypes
mpi, size = ctypes.CDLL({name!r}), ctypes.c_int()
mpi.MPI_Init(None, None)
ctypes.CDLL("libmpi.so.12").MPI_Comm_size(0x44000000, ctypes.byref(size))
print(size.value, "libweft" in open("/proc/self/maps").read())
mpi.MPI_Finalize()
"""
    assert run("mpiexec", "-n", 2, sys.executable, "-c", script).stdout == "2 True\n" * 2


def test_static_thread_local_storage_fits(run, for_mpich, tmp_path):
    library = storage(run, tmp_path, 20000)
    assert "Weft" in run("weft", "exec", for_mpich("-Wl,--no-as-needed", library)).stdout


@pytest.mark.parametrize("sanitizer", ["address", "undefined"])
def test_a_sanitized_program(run, for_mpich, sanitizer):
    assert run("mpiexec", "-n", 2, for_mpich(f"-fsanitize={sanitizer}")).stdout.count("Weft") == 2


@pytest.mark.parametrize("sanitizer", ["thread", "leak"])
def test_a_sanitizer_that_needs_room_gets_it(run, for_mpich, sanitizer):
    # Older thread sanitizers cannot cope with the randomness of newer kernels' addresses.
    result = run("mpiexec", "-n", 2, "setarch", "-R", for_mpich(f"-fsanitize={sanitizer}"))
    assert (result.stdout.count("Weft"), result.stderr) == (2, "")


def storage(run, folder, size):
    source = f"""__attribute__((tls_model("initial-exec"))) __thread char cache[{size}];
        char *get_cache(void) {{ return cache; }}"""
    return shared_library(run, folder / f"libcache{size}.so", source)


@pytest.mark.parametrize("size", [8, 20000])
def test_an_allocator_may_have_thread_local_storage(run, tmp_path, size):
    source = f"""void *__libc_malloc(unsigned long);
        static __thread int calls[{size}] = {{1000000}};
        void *malloc(unsigned long bytes) {{ calls[0]++; return __libc_malloc(bytes); }}
        int has_counted(void) {{ return calls[0] > 1000000; }}"""
    allocator = shared_library(run, tmp_path / "libownmalloc.so", source)
    source = """#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        int has_counted(void);
        void *allocate(void *none) { free(malloc(1)); printf("%d", has_counted()); return none; }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, NULL, allocate, allocate(NULL));
            return pthread_join(thread, NULL);
        }"""
    flags = ["-fno-builtin", "-pthread", "-o", tmp_path / "program"]
    run("cc", "-xc", "-", "-xnone", allocator, *flags, input=source)
    assert run("mpiexec", "-n", 1, tmp_path / "program").stdout == "11"


def test_a_running_program_is_not_restarted_for_room(run, tmp_path):
    library = storage(run, tmp_path, 20000)
    script = f"import ctypes; print('once', flush=True); ctypes.CDLL('{library}')"
    result = run("weft", "exec", sys.executable, "-c", script, status=1)
    assert result.stdout == "once\n" and "static TLS" in result.stderr


@pytest.mark.parametrize("linked", [0, 400, 1400, 20000])
def test_threads_start_and_libraries_open_as_they_do_unredirected(run, program, tmp_path, linked):
    flags = ["-Wl,--no-as-needed", storage(run, tmp_path, linked)] if linked else []
    probe = program("smallest_stack", "-pthread", *flags), storage(run, tmp_path, 1500)
    plain = int(run(*probe).stdout)
    redirected = int(run("mpiexec", "-n", 1, *probe).stdout)
    assert redirected <= plain + (os.sysconf("SC_PAGE_SIZE") if linked > 1400 else 0)


def test_the_room_of_one_program_is_not_its_childrens(run, tmp_path):
    preload = f"LD_PRELOAD={storage(run, tmp_path, 20000)}"
    show = ["printenv", "GLIBC_TUNABLES"]
    assert run("weft", "exec", "env", preload, *show).stdout == run("weft", "exec", *show).stdout
