"""Fixtures for tests that drive Weft's commands as a user would.

ctest names the build tree in WEFT_TEST_BUILD; by hand, the default is `build`. Every command runs
under a time-out, with that tree's bin/ first on its PATH, and is killed when its test ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_TEST_BUILD", ROOT / "build")).resolve()
SANITIZE = os.environ.get("WEFT_TEST_SANITIZE", "")
EMULATOR = os.environ.get("WEFT_TEST_EMULATOR", "")


def environment(changes):
    """The tests' environment. A value of None in `changes` removes that variable."""
    merged = {**os.environ, "PATH": f"{BUILD}/bin:{os.environ['PATH']}", **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def machine_of(program):
    with open(program, "rb") as file:
        header = file.read(20)
    return header[18:] if header.startswith(b"\x7fELF") else None


def command_of(words):
    """The words as text, after the emulator if the program is for another processor."""
    name, *rest = (str(word) for word in words)
    path = EMULATOR and shutil.which(name, path=environment({})["PATH"])
    if path and machine_of(path) not in (None, machine_of(sys.executable)):
        return [EMULATOR, path, *rest]
    return [name, *rest]


def run_command(*words, env=None, status=0, timeout=60, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        command_of(words),
        env=environment(env),
        timeout=timeout,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options},
    )
    assert status is None or result.returncode == status, f"{result.stdout}\n{result.stderr}"
    return result


def lacking(reason):
    """Skips a test for want of something, except in CI, which must run them all."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The build tree, which has bin/, lib/ and include/ like an installed one."""
    return BUILD


@pytest.fixture(scope="session")
def run():
    """run(*words, env={}, status=0, timeout=60, input=..., cwd=...) returns a CompletedProcess
    with text in stdout and stderr. It asserts the exit status, unless that is None."""
    return run_command


@pytest.fixture(scope="session")
def weft_json():
    """weft_json("fabric", "torus:4x4") returns the object that the command prints."""
    return lambda *words, **options: json.loads(
        run_command("weft", *words, "--json", **options).stdout
    )


def starter():
    """start(*words, env={}, timeout=60) returns a Popen with text pipes for all three streams."""
    started = []

    def start_command(*words, env=None, timeout=60, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = command_of(words)
        process = subprocess.Popen(command, env=environment(env), text=True, **{**pipes, **options})
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.start()
        started.append((process, watchdog))
        return process

    yield start_command
    for process, watchdog in started:
        watchdog.cancel()
        process.kill()
        process.wait(10)


start = pytest.fixture(starter, name="start")
start_for_module = pytest.fixture(starter, name="start_for_module", scope="module")


@pytest.fixture(scope="session")
def kill_within():
    """kill_within(job, pid) sends SIGKILL to a process, which must descend from that Popen."""

    def kill(job, process):
        ancestor = process = int(process)
        while ancestor != job.pid:
            assert ancestor > 1, f"process {process} is not the job's"
            ancestor = int(Path(f"/proc/{ancestor}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(process, signal.SIGKILL)

    return kill


@pytest.fixture(scope="session")
def eventually():
    """eventually(condition, seconds=10) waits for a true value from condition(), and returns it."""

    def wait(condition, seconds=10):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still false after {seconds} s"
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """program("hello") builds tests/system/programs/hello.c for Weft, and returns its path."""
    built = {}

    def compile_program(name, *flags):
        if (name, flags) not in built:
            target = tmp_path_factory.mktemp("program") / name
            source = ROOT / "tests/system/programs" / f"{name}.c"
            includes = [f"-I{ROOT}/tests", "-D_GNU_SOURCE"]
            run_command("mpicc", *includes, source, "-o", target, *flags, "-pthread", "-ldl")
            built[name, flags] = target
        return built[name, flags]

    return compile_program


@pytest.fixture(scope="session")
def need():
    """need("srun", ...) skips the test unless those programs are installed."""

    def check(*programs):
        if EMULATOR:
            pytest.skip("other programs cannot start or load an emulated Weft")
        for name in programs:
            if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
                lacking(f"{name} is not installed")

    return check


@pytest.fixture(scope="session")
def unsanitized():
    """For tests that load Weft into a program built without a sanitizer, or that measure memory."""
    if SANITIZE or EMULATOR:
        pytest.skip("needs a native build without sanitizers")


@pytest.fixture(scope="session")
def system_libraries():
    """For tests that load the system's libraries, such as libpmix, into this build's programs."""
    if os.environ.get("WEFT_TEST_OLDEST"):
        pytest.skip("the system's libraries need a newer glibc than this build runs on")


@pytest.fixture(autouse=True)
def libpmix(request):
    """Cases that are named after a PMIx launcher need the system's libpmix."""
    if "pmix" in request.node.name or "mpiexec.openmpi" in request.node.name:
        request.getfixturevalue("system_libraries")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real users' files beside the checkout."""
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is not there")
    return folder


@pytest.fixture(scope="session")
def testbed(need):
    """The path of tools/testbed: run(testbed, "--", "mpiexec", "-hosts", "h0,h1", ...)."""
    need("ip", "unshare", "nsenter")
    if run_command("unshare", "--mount", "--net", "true", status=None).returncode:
        lacking("the testbed needs the privilege to make namespaces")
    return ROOT / "tools/testbed"


@pytest.fixture(scope="module")
def cluster(testbed):
    """The words that run a command on h0 of a testbed which the tests of one file share."""
    command = [testbed, "--", "sh", "-c", "echo ready; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bed:
        assert bed.stdout.readline() == b"ready\n"
        first = Path(f"/proc/{bed.pid}/task/{bed.pid}/children").read_text().split()[0]
        enter = ["nsenter", "--target", first, "--mount", "--net", "--pid"]
        yield [*enter, "/run/enter", "h0", "env", "WEFT_RSH=/run/rsh"]
