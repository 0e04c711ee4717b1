import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def run(log, tmp_path):
    log.table.write_csv(tmp_path / "log.csv")

    def command(line, **environment):
        arguments = [sys.executable, "-m", "autobid", "ctr", *line.split()]
        return subprocess.run(
            arguments,
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )

    return command


def test_train_predict_and_check(run, log, model, model_path, tmp_path):
    trained = run(
        "train log.csv --label click --model m --bits 18 --cross c0:tags --json",
        POLARS_MAX_THREADS="5",
    )
    assert json.loads(trained.stdout)["clicks"] == log.table["click"].sum()
    assert "progressive log loss" in trained.stderr
    assert (tmp_path / "m").read_bytes() == model_path.read_bytes()

    assert run("predict log.csv --model m --out p.csv").returncode == 0
    np.testing.assert_array_equal(
        pl.read_csv(tmp_path / "p.csv")["pctr"], model.predict(log.table)
    )

    checked = json.loads(
        run("check log.csv --label click --model m --plot p.html --json").stdout
    )
    assert checked["auc"] > 0.7
    assert "<svg" in (tmp_path / "p.html").read_text()


def test_someone_elses_predictions_are_checked(run, log, tmp_path):
    log.table.select("click", theirs=log.truth / 2).write_csv(tmp_path / "theirs.csv")
    assert (
        "Not calibrated"
        in run("check theirs.csv --label click --predictions theirs").stdout
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train log.csv --label clicked --model m", "no 'clicked' column"),
        ("train log.csv --label click --model log.csv", "would lose data"),
        ("predict log.csv --model log.csv --out p.csv", "not a click model"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(run, tmp_path, line, message):
    result = run(line)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_a_second_start_compiles_nothing(run, model):
    # `model` was the first start, and its cache is on disk.
    events = run(
        "train log.csv --label click --model m --bits 12", NUMBA_DEBUG_CACHE="1"
    ).stdout
    assert "data loaded" in events
    assert "data saved" not in events


def test_another_processor_predicts_the_same_bits(
    run, log, model, model_path, tmp_path
):
    model.save(tmp_path / "m")
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run("predict log.csv --model m --out p.parquet", **plain).check_returncode()
    np.testing.assert_array_equal(
        pl.read_parquet(tmp_path / "p.parquet")["pctr"], model.predict(log.table)
    )


def test_other_commands_do_not_import_the_model():
    code = "import sys, autobid.cli.main, autobid.replay, autobid.web.pages; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numba", "autobid.models.ctr"} & set(modules.stdout.split())
