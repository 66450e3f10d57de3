"""MPI-IO on file systems that refuse it, each mounted in a namespace of the test's own."""

import pytest


@pytest.fixture
def on_tmpfs(run, testbed, program, tmp_path):
    def attempt(options, ranks, *arguments):
        script = f'mount -t tmpfs -o {options} tmpfs "$0" && cd "$0" && "$@" && ls -A'
        job = ["mpiexec", "-n", ranks, program("full_disk"), *arguments]
        assert run("unshare", "--mount", "sh", "-c", script, tmp_path, *job).stdout == ""

    return attempt


@pytest.mark.parametrize("ranks", [1, 3])
def test_full_disk(on_tmpfs, ranks):
    on_tmpfs("size=256K", ranks)


def test_read_only_file_system(on_tmpfs):
    on_tmpfs("ro", 2, "read-only")
