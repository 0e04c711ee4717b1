from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from autobid import tables
from autobid.errors import InputError

NAMES = ["t.csv", "t.tsv", "t.csv.gz", "t.jsonl", "t.parquet"]
IDS = ["007", "-5", "a-b", "=1+1", "@x", "+cmd", "'=x", "'plain", 'a,"b"']
FRAME = pl.DataFrame(
    {
        "campaign_id": IDS,
        "bid": 1e-7,
        "time": datetime(2027, 7, 1, 2, tzinfo=ZoneInfo("Europe/Vienna")),
    }
)


@pytest.mark.parametrize("name", NAMES)
def test_batches_come_back_as_written_and_the_bytes_repeat(tmp_path, name):
    for folder in "ab":
        with tables.TableWriter(tmp_path / folder / name) as writer:
            writer.write(FRAME[:4])
            writer.write(FRAME[4:])
    assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert (
        tables.read_table(tmp_path / "a" / name)
        .select("campaign_id", "bid")
        .equals(FRAME.drop("time"))
    )


def test_formulas_stay_text_and_ordinary_ids_are_unchanged(tmp_path):
    tables.write_table(FRAME, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines[1] == "007,0.0000001,2027-07-01T00:00:00Z"
    assert [line.split(",")[0] for line in lines[2:7]] == [
        "-5",
        "a-b",
        "'=1+1",
        "'@x",
        "'+cmd",
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(KeyError), tables.TableWriter(tmp_path / name) as writer:
        writer.write(FRAME)
        raise KeyError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        (name, "old")
    ]


def test_a_folder_replaces_only_its_own_files(tmp_path):
    (tmp_path / "bids.csv").write_text("old")
    (tmp_path / "notes.txt").write_text("mine")
    with tables.replacing(tmp_path) as draft:
        draft.mkdir()
        (draft / "bids.csv").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "bids.csv": "new",
        "notes.txt": "mine",
    }


@pytest.mark.parametrize("path", ["t.docx", "file/t.csv", "folder.csv"])
def test_a_bad_path_is_refused(tmp_path, path):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match="cannot"):
        tables.write_table(FRAME, tmp_path / path)
