"""Checks each model in tests/model with spin. Every `#ifdef` in a model plants a fault, which the
check must find."""

import re
from pathlib import Path

import pytest

MODELS = sorted((Path(__file__).parents[1] / "model").glob("*.pml"))
CASES = [
    (model, fault)
    for model in MODELS
    for fault in [None, *sorted(set(re.findall(r"^#ifn?def (\w+)", model.read_text(), re.M)))]
]


@pytest.mark.parametrize(("model", "fault"), CASES, ids=[f"{m.stem}-{f}" for m, f in CASES])
def test_model(model, fault, run, need, unsanitized, tmp_path):
    need("spin")
    run("spin", *([f"-D{fault}"] if fault else []), "-a", model, cwd=tmp_path)
    run("cc", "-DSAFETY", "-w", "pan.c", "-o", "pan", cwd=tmp_path)
    report = run("./pan", "-m100000", "-w20", cwd=tmp_path, status=None).stdout
    assert "max search depth too small" not in report
    assert f"errors: {1 if fault else 0}\n" in report
    assert fault or "Search not completed" not in report
