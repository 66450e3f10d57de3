"""What all of `weft`'s commands share, and the commands that describe the installation."""

import re
import shutil

import pytest


def test_every_command_has_help(run):
    names = re.findall(r"^  (\S+(?: \S+)?)  ", run("weft", "--help").stdout, re.MULTILINE)
    assert {"exec", "doctor", "modules"} <= set(names)
    for name in names:
        text = run("weft", *name.split(), "--help").stdout
        assert text.startswith(f"usage: weft {name} ") and ("--json" in text) == (name != "exec")


@pytest.mark.parametrize(
    "words, message",
    [
        ("", "usage"),
        ("frobnicate", "no command 'frobnicate'"),
        ("exec", "PROGRAM is missing"),
        ("exec ./absent", "cannot run './absent'"),
        ("modules a b", "'b' is one word too many"),
        ("modules moon", "no slot 'moon'"),
        ("modules --colour", "no option '--colour'"),
        ("doctor --hosts", "--hosts needs a value"),
    ],
)
def test_bad_usage(run, words, message):
    result = run("weft", *words.split(), status=2)
    assert message in result.stderr and not result.stdout


def test_exec_passes_everything_on(run):
    assert run("weft", "exec", "echo", "--json", "--", "-h").stdout == "--json -- -h\n"


def test_a_result_that_cannot_be_written(run):
    assert "cannot write" in run("sh", "-c", "weft modules >/dev/full", status=1).stderr
    assert "No space" in run("weft", "fabric", "mesh:2", "--dot", "/dev/full", status=1).stderr


@pytest.mark.parametrize("words", ["fabric mesh:2 --dot", "schedule mesh:2 ring:1 --output"])
@pytest.mark.parametrize("path, cause", [("/dev/full", "No space"), ("/", "Is a directory")])
def test_an_unwritten_file_leaves_no_result(run, words, path, cause):
    result = run("weft", *words.split(), path, status=1)
    assert f"cannot write {path}: {cause}" in result.stderr and not result.stdout


def test_files_are_written_one_after_another(run, tmp_path):
    alone, both = tmp_path / "alone", tmp_path / "both"
    run("weft", "fabric", "fat-tree:k=16", "--dot", alone)
    run("weft", "fabric", "fat-tree:k=16", "--slurm-conf", both, "--dot", both)
    assert both.read_text() == alone.read_text()
    failed = run("weft", "fabric", "mesh:2", "--slurm-conf", "/dev/full", "--dot", both, status=1)
    assert "/dev/full: No space" in failed.stderr and both.read_text() == alone.read_text()


def test_modules(run, weft_json):
    listed = {(row["slot"], row["name"]) for row in weft_json("modules")["modules"]}
    assert {("transport", "shm"), ("protocol", "eager"), ("flow", "credit")} <= listed
    table = [line.split()[:2] for line in run("weft", "modules", "FLOW").stdout.splitlines()]
    assert sorted(table) == [["flow", "credit"], ["flow", "none"], ["slot", "name"]]


def test_doctor(weft_json):
    def statuses(**options):
        return {row["check"]: row["status"] for row in weft_json("doctor", **options)["checks"]}

    healthy = statuses()
    assert healthy["job"] == healthy["mpiexec"] == "ok"
    assert statuses(env={"WEFT_TRANSPORT": "pigeon"}, status=1)["job"] == "failed"


@pytest.mark.parametrize("stream", [1, 2])
def test_doctor_says_why_its_job_failed(run, build, tmp_path, stream):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(build / "lib")
    weft, mpiexec = shutil.copy(build / "bin/weft", tmp_path / "bin"), tmp_path / "bin/mpiexec"
    mpiexec.write_text(f"#!/bin/sh\necho the program was not redirected >&{stream}\nexit 1\n")
    mpiexec.chmod(0o755)
    assert "was not redirected" in run(weft, "doctor", status=1).stdout


def test_layering_faults_are_found(run, root, tmp_path):
    sources = {
        "base/a.c": '#include "base/a.h"\n#include "engine/engine.h"\n',
        "engine/core/b.c": "void later(void); void sooner(void) { later(); }",
        "engine/p2p/c.c": "void later(void) {}",
        "control/d.c": "void e(void); void d(void) { e(); }",
        "control/e.c": "void d(void); void e(void) { d(); }",
    }
    for name, text in sources.items():
        source, built = tmp_path / "src" / name, tmp_path / f"src/CMakeFiles/weft.dir/{name}.o"
        for path in (source, built):
            path.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
        if "#include" not in text:
            run("cc", "-c", source, "-o", built)
    faults = run("python3", root / "tools/layers.py", ".", cwd=tmp_path, status=1).stderr
    included, called, circle = faults.splitlines()
    assert included == "src/base/a.c:2: base may not include engine/engine.h"
    assert called == "src/engine/core/b.c: may not use later, which is defined in engine/p2p/c.c"
    assert "circle" in circle and "control/d.c" in circle and "control/e.c" in circle
