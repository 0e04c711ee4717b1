"""Oversized tables are refused quickly, and long logs are not."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from autobid import tables
from autobid.errors import InputError
from autobid.tables import ReadOptions, Upload


def test_oversized_input_is_refused_quickly_under_a_cap_of_2_gb(tmp_path):
    results = tmp_path / "outcomes.json"
    # Each thread reserves address space, which the cap counts.
    threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.tables.oversized", results]
    subprocess.run(command, check=True, env=os.environ | threads)

    outcomes = json.loads(results.read_text())
    assert len(outcomes) == 14
    for name, outcome in outcomes.items():
        assert "over the limit of" in outcome["problem"], (name, outcome)
        assert outcome["seconds"] < 10, name


def test_a_streamed_log_may_be_longer_than_a_table_that_is_read_whole(monkeypatch):
    monkeypatch.setattr("autobid.tables.delimited.BLOCK_BYTES", 4096)
    rows = [f"{1_800_000_000 + second},c1,0.5,0.02\n" for second in range(2000)]
    text = "time,campaign_id,price,pctr\n" + "".join(rows)
    log = Upload("auctions.csv.gz", gzip.compress(text.encode()))
    options = ReadOptions(max_rows=1000)

    assert sum(map(len, tables.scan_auctions(log, options))) == 2000
    with pytest.raises(InputError, match=r"limit of 1,000 rows.*raise max_rows"):
        tables.read_table(log, options)
    assert len(tables.read_table(log, ReadOptions(max_rows=2000))) == 2000
