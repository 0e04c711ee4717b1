"""The folder that a replay writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autobid.tables import replacing

# Only some forms write these. Their headers tell them from a user's files of the same names.
_EXTRAS = {
    "set_aside.csv": b"position,problem\n",
    "differences.csv": b"time,version,campaign_id,bid,reason,live,",
}
OUTPUTS = ("bids.csv", "summary.csv", "report.html", *_EXTRAS)


@contextmanager
def results_folder(out: Path) -> Iterator[Path]:
    """Give a folder to fill. On success, its files replace those of an earlier replay in `out`."""
    with replacing(out) as draft:
        draft.mkdir()
        yield draft
        stale = [out / name for name in _EXTRAS if not (draft / name).exists()]
    for path in filter(_is_ours, stale):
        path.unlink()


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_EXTRAS[path.name])) == _EXTRAS[path.name]
