"""Text files in blocks of whole rows: CSV in any dialect, and JSON Lines."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import msgspec
import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools
from autobid.errors import InputError
from autobid.tables.headers import (
    HEADER_SEARCH_ROWS,
    TableSchema,
    find_header,
    name_columns,
)
from autobid.tables.limits import count_lines, require_array_size, require_size
from autobid.tables.records import from_records
from autobid.tables.source import Origin, ReadOptions, Rows

BLOCK_BYTES = 4 << 20
MAX_ROW_BYTES = 16 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# A few accents cannot tell one legacy code page from another, so only the commonest is on offer.
_CSV_ENCODINGS = (*_UNICODE, "cp1252")
_QUOTE = ord('"')
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*(?:\{|\]\s*$)")
_SAMPLE_BYTES = 1 << 16
_SNIFFED_CHARACTERS = 1000
_DELIMITERS = "\t;,|"  # a header is likelier to hold a stray comma than a stray tab
_CELL = re.compile(rf' *"[^"]*"|[^{_DELIMITERS}]+')


def read_json_lines(
    stream: IO[bytes], source: str, schema: TableSchema, options: ReadOptions
) -> Iterator[Rows]:
    first = 1
    blocks = _blocks(stream, source, is_csv=False)
    head = next(blocks)
    if _ARRAY_OF_OBJECTS.match(head):
        records = _json_array(chain([head], blocks), source, options)
        yield from_records(
            records, np.arange(len(records)) + 1, source, schema, options
        )
        return
    for block in chain([head], blocks):
        lines = block.splitlines()
        kept = [
            position
            for position, line in enumerate(lines)
            if line and not line.isspace()
        ]
        records = [lines[position] for position in kept]
        yield from_records(
            records, np.array(kept, np.int64) + first, source, schema, options
        )
        first += len(lines)


def _json_array(
    blocks: Iterator[bytes], source: str, options: ReadOptions
) -> list[Any]:
    """Many tools export one array rather than lines. It cannot be streamed."""
    text = io.BytesIO()
    for block in blocks:
        text.write(block)
        require_size(source, options, size=text.tell())
    data = text.getvalue()
    require_array_size(source, options, data)
    try:
        return msgspec.json.decode(data, type=list)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{source} starts as a JSON array, but is broken ({error}). Export it again."
        ) from None


def read_delimited(
    stream: IO[bytes], source: str, schema: TableSchema, options: ReadOptions
) -> Iterator[Rows]:
    """Every row below the header, blank ones too, with each cell as text."""
    blocks = _blocks(stream, source, is_csv=True)
    block = next(blocks, b"")
    if not block.strip():
        raise InputError(f"{source} is empty. It needs at least a header row.")
    try:
        delimiter, header, first, body_at = _read_head(block, schema, options)
        names = name_columns(header, source)
        origin = Origin.COMMAS if delimiter == "," else Origin.OTHER_DELIMITER
        for body in chain([block[body_at:]], blocks):
            # A short or blank row takes as much memory as a full one.
            require_size(source, options, count_lines(body), len(names))
            frame, broken = _split(body, delimiter, names)
            unended = body[body.rfind(b"\n") + 1 :].strip()
            if unended and schema.refuses_typos:
                broken |= _cut_off(body, delimiter, frame)
            numbers = np.arange(first, first + frame.height)
            rows = Rows(frame, numbers, source, origin, broken)
            absent = _left_off(body, delimiter, frame) if schema.keeps_absent else {}
            yield replace(rows, absent=absent, lacks_last_line_end=bool(unended))
            first += frame.height
    except csv.Error as error:
        raise InputError(
            f"{source} is not a readable CSV file ({error}). Look for an open quote."
        ) from None


def _left_off(body: bytes, delimiter: str, frame: pl.DataFrame) -> dict[str, Bools]:
    """By header, the rows that end before its cell."""
    delimiters = body.count(delimiter.encode())
    if b'"' not in body and delimiters == frame.height * (frame.width - 1):
        return {}
    rows = _reader(io.StringIO(body.decode()), delimiter)
    widths = np.fromiter(map(len, rows), np.int64)
    if len(widths) != frame.height:
        raise csv.Error("its rows can be told apart in more than one way")
    return {name: widths <= place for place, name in enumerate(frame.columns)}


def _cut_off(body: bytes, delimiter: str, frame: pl.DataFrame) -> dict[int, str]:
    """The problem of a last row that has no line end, if it also lacks cells."""
    last_row = body[_last_row_end(body) :].decode()
    cells = len(next(_reader(io.StringIO(last_row), delimiter)))
    if cells >= frame.width:
        return {}
    problem = (
        f"the file ends after {cells} of this row's {frame.width} cells, so it may be cut off. "
        "Write it again, with every cell"
    )
    return {frame.height - 1: problem}


def _blocks(stream: IO[bytes], source: str, *, is_csv: bool) -> Iterator[bytes]:
    """The stream as UTF-8 with plain line ends, cut between rows."""
    chunks = _utf8(stream, source, is_csv=is_csv)
    block = next(chunks, b"")
    for following in chunks:
        end = block.rfind(b"\n") + 1
        if is_csv and b'"' in block:
            end = _last_row_end(block) or end
        if len(block) - end > MAX_ROW_BYTES:
            raise InputError(
                f"{source} has a row longer than the limit of {MAX_ROW_BYTES:,} bytes."
            )
        if end:
            yield block[:end]
        block = block[end:] + following
    yield block


def _last_row_end(block: bytes) -> int:
    """Just past the last line end that is outside quotes, or 0 if none is near."""
    end, quotes = (
        len(block),
        int(np.count_nonzero(np.frombuffer(block, np.uint8) == _QUOTE)),
    )
    for _ in range(1000):
        line_end = block.rfind(b"\n", 0, end)
        quotes -= block.count(b'"', line_end + 1, end)
        if line_end < 0 or quotes % 2 == 0:
            return line_end + 1
        end = line_end
    return 0


def _utf8(stream: IO[bytes], source: str, *, is_csv: bool) -> Iterator[bytes]:
    import chardet

    data = stream.read(BLOCK_BYTES)
    guess = chardet.detect(
        data,
        include_encodings=_CSV_ENCODINGS if is_csv else _UNICODE,
        no_match_encoding="utf-8",
    )
    encoding = guess["encoding"] or "utf-8"
    errors = (
        "strict" if is_csv else "surrogateescape"
    )  # a bad byte in JSON spoils only its own line
    lines = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(encoding)(errors), translate=True
    )
    try:
        while data:
            following = stream.read(BLOCK_BYTES)
            if (
                encoding == "utf-8"
                and data.isascii()
                and b"\r" not in data
                and lines.getstate() == (b"", 0)
            ):
                yield data
            else:
                yield lines.decode(data, final=not following).encode(errors=errors)
            data = following
    except UnicodeError as error:
        raise InputError(
            f"{source} is not text in one encoding ({error}). Save it as UTF-8, "
            "or if it is not a CSV file, give it its own extension: "
            ".gz, .parquet or .xlsx."
        ) from None


def _read_head(
    block: bytes, schema: TableSchema, options: ReadOptions
) -> tuple[str, list[str], int, int]:
    """The delimiter, the header, the first data row's number and the byte at which it starts."""
    head = block[: block.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode()
    delimiter = _delimiter(head, schema, options)
    text = io.StringIO(head)
    rows = [
        (row, text.tell())
        for row in islice(_reader(text, delimiter), HEADER_SEARCH_ROWS)
    ]
    position = find_header([row for row, _ in rows], schema, options)
    cells, end = rows[position]
    return delimiter, cells, position + 2, len(head[:end].encode())


def _delimiter(head: str, schema: TableSchema, options: ReadOptions) -> str:
    """Sniffed from the header alone, since titles, totals and decimal commas all mislead."""
    lines = [
        line[:_SNIFFED_CHARACTERS] for line in head.split("\n")[:HEADER_SEARCH_ROWS]
    ]
    header = lines[
        find_header([_CELL.findall(line) for line in lines], schema, options)
    ]
    outline = _CELL.sub("x", header)
    if not outline.strip("x"):
        return ","  # one column
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    return sniffer.sniff(outline, _DELIMITERS).delimiter


def _reader(text: IO[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(text, delimiter=delimiter, skipinitialspace=True)


def _has_padded_quotes(body: bytes, delimiter: str) -> bool:
    """Polars misreads `a, "b"` silently. Numpy finds that ten times faster than `bytes.find`."""
    if b'"' not in body:
        return False
    data = np.frombuffer(body, np.uint8)
    padded = np.flatnonzero((data[2:] == _QUOTE) & (data[1:-1] == ord(" ")))
    return bool((data[padded] == ord(delimiter)).any())


def _split(
    body: bytes, delimiter: str, names: list[str]
) -> tuple[pl.DataFrame, dict[int, str]]:
    schema = dict.fromkeys(names, pl.String)
    if not _has_padded_quotes(body, delimiter):
        try:
            return pl.read_csv(
                body, has_header=False, separator=delimiter, schema=schema
            ), {}
        except pl.exceptions.PolarsError:
            pass  # Ragged rows or stray quotes. The slower parser below can tell which rows.
    rows, broken, width = [], {}, len(names)
    for position, row in enumerate(_reader(io.StringIO(body.decode()), delimiter)):
        if any(cell.strip() for cell in row[width:]):
            broken[position] = (
                f"it has {len(row)} cells under {width} headers. "
                f"Put quotes around cells with a {delimiter!r}"
            )
        elif row and row[-1].endswith("\n"):
            raise csv.Error(f"a cell that starts with {row[-1][:30]!r} never ends")
        rows.append(
            [cell or None for cell in row[:width]] + [None] * (width - len(row))
        )
    return pl.DataFrame(rows, schema=schema, orient="row"), broken
