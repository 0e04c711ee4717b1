"""The tables of each embedded file, as the steps that build them.

A new file runs every step, and an older one those that it lacks. SQLite's `user_version` counts
the steps that a file has had. A released step is never edited: to change a file, add one.
"""

from collections.abc import Callable
from dataclasses import dataclass

READ_VERSION = "PRAGMA user_version"


@dataclass(frozen=True)
class FileFormat:
    steps: tuple[str, ...]  # each is SQL statements, with semicolons only between them

    @property
    def version(self) -> int:
        return len(self.steps)

    def upgrade(self, execute: Callable[[str], object], found: int) -> None:
        """Run the steps after `found`, inside the caller's transaction."""
        for step in self.steps[found:]:
            # One at a time, because `executescript` would commit.
            for statement in step.split(";"):
                execute(statement)
        execute(f"PRAGMA user_version = {self.version}")


_LOG_1 = """
CREATE TABLE partitions (
    topic TEXT, part INTEGER, first INTEGER, next INTEGER, retention_days REAL,
    PRIMARY KEY (topic, part));
CREATE TABLE runs (
    topic TEXT, part INTEGER, next INTEGER, appended REAL, records BLOB,
    PRIMARY KEY (topic, part, next));
CREATE TABLE members (
    joined INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT, name TEXT, member TEXT UNIQUE,
    seen REAL);
CREATE TABLE commits (
    topic TEXT, name TEXT, part INTEGER, next INTEGER, PRIMARY KEY (topic, name, part))
"""

_INDEX_1 = """
CREATE TABLE bids (
    campaign_id TEXT PRIMARY KEY, bid_micros INTEGER NOT NULL, version INTEGER NOT NULL,
    revision INTEGER NOT NULL) WITHOUT ROWID
"""

_CHECKPOINTS_1 = """
CREATE TABLE heads (
    shard INTEGER, piece INTEGER, version INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (shard, piece));
CREATE TABLE parts (
    shard INTEGER, name TEXT, data BLOB NOT NULL, PRIMARY KEY (shard, name))
"""

# To the tables of the history's daily copy, so that one class reads both.
_CHECKPOINTS_2 = """
CREATE TABLE autobid_checkpoints (
    shard INTEGER NOT NULL, version BIGINT, names TEXT, head BLOB, PRIMARY KEY (shard));
CREATE TABLE autobid_checkpoint_parts (
    shard INTEGER NOT NULL, name TEXT NOT NULL, content BLOB, PRIMARY KEY (shard, name));
INSERT INTO autobid_checkpoints
    SELECT shard, version, (SELECT json_group_array(name) FROM parts WHERE shard = heads.shard),
        data
    FROM heads WHERE piece = 0;
INSERT INTO autobid_checkpoint_parts
    SELECT shard, 'head:' || piece, data FROM heads WHERE piece > 0;
DROP TABLE heads;
INSERT INTO autobid_checkpoint_parts SELECT shard, name, data FROM parts;
DROP TABLE parts
"""

LOG = FileFormat((_LOG_1,))
INDEX = FileFormat((_INDEX_1,))
CHECKPOINTS = FileFormat((_CHECKPOINTS_1, _CHECKPOINTS_2))
