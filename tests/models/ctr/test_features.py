import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autobid.errors import InputError
from autobid.models import ctr
from autobid.models.ctr.cells import frame_cells, row_cells
from autobid.models.ctr.features import Column, Features
from autobid.models.ctr.text import read_amounts

CATEGORY = Features([Column("x")])
AMOUNT = Features([Column("x", (-5.0, 0.0, 10.0, 1e6))])


def encoded(value, features=CATEGORY):
    starts, hashes, values = features.of_row({"x": value})
    return hashes[: starts[1]].tolist(), values[: starts[1]].tolist()


@pytest.mark.parametrize("features", [CATEGORY, AMOUNT])
@pytest.mark.parametrize(
    "same",
    [
        [30, 30.0, "30", "30.00", "3e1", " 30 ", np.int16(30), [30]],
        [0, -0.0, "0.0", "0e5"],
        [1e-05, "0.00001", "1E-5"],
        [123456789012, "1.23456789012e+11"],
        [
            None,
            "",
            " ",
            "NULL",
            "NaN",
            float("nan"),
            "NA",
            "--",
            [],
            [None],
            pd.NA,
            pd.NaT,
        ],
        ["a,b", "a|b", "a; b", ["a", "b"], ("a", None, "b"), "['a', 'b']", "a,b,"],
        [
            "2027-01-02T10:15:00.000Z",
            "2027-03-04 10:59:01",
            datetime.fromisoformat("2027-01-02T10:00"),
        ],
    ],
)
def test_spellings_of_one_value_give_the_same_features(same, features):
    for value in same:
        assert encoded(value, features) == encoded(same[0], features), value


def test_different_values_differ():
    values = [
        7,
        "007",
        -7,
        70,
        0.7,
        "7a",
        "a",
        "A",
        "a\0",
        None,
        0,
        2**63 - 1,
        2**63 - 2,
        10**30,
        10**30 + 1,
    ]
    assert len({encoded(value)[0][0] for value in values}) == len(values)


def test_truth_values_are_one_and_zero():
    assert encoded(True) == encoded("TRUE") == encoded(1)
    assert encoded(False) == encoded("false") == encoded(0)


def test_hashes_never_change():
    assert [encoded(value)[0][0] for value in ("windows_chrome", 42, 2.5, None)] == [
        1656479296,
        900000620,
        1766272747,
        2733839862,
    ]


def test_signs_and_slots_are_spread_evenly():
    starts, hashes, _ = CATEGORY.of_frame(pl.DataFrame({"x": range(64_000)}))
    first = hashes[starts[:-1]]
    counts = np.bincount((first & 31) + 32 * (first >> 31))
    assert np.abs(counts - 1000).max() < 130


@settings(derandomize=True, deadline=None)
@given(
    st.floats(-1e200, 1e200).filter(lambda x: x == 0 or abs(x) > 1e-200)
    | st.integers(-(2**63), 2**63)
)
def test_numbers_are_read_as_python_reads_them(number):
    cells = row_cells([number])
    assert read_amounts(cells.spans[0])[0][0] == pytest.approx(number, rel=1e-15, abs=0)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.none() | st.text() | st.text("019.e-+,| \0", max_size=24),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from([CATEGORY, AMOUNT]),
)
def test_any_text_gives_the_same_features_in_a_frame_as_alone(texts, features):
    frame = pl.DataFrame({"x": ["skipped", *texts * 110]}, schema={"x": pl.String})[1:]
    starts, hashes, values = features.of_frame(frame)
    assert np.isfinite(values[: starts[-1]]).all()
    for row, text in enumerate(texts * 2):
        span = slice(starts[row], starts[row + 1])
        assert (hashes[span].tolist(), values[span].tolist()) == encoded(text, features)


def test_every_format_trains_the_same_model_and_predicts_the_same(log, tmp_path):
    random = np.random.default_rng(0)
    table = log.table[:16_000].with_columns(
        pl.col("tags").str.split(","),
        score=random.normal(size=16_000) * 1e-5,
        mobile=random.random(16_000) < 0.5,
    )
    flat = table.with_columns(pl.col("tags").list.join(","))
    flat.write_csv(tmp_path / "log.csv")
    table.write_parquet(tmp_path / "log.parquet")
    table.write_ndjson(tmp_path / "log.jsonl")
    from_pandas = pd.read_csv(tmp_path / "log.csv")
    model = ctr.train(table, "click", ctr.Settings(bits=16)).model
    expected = model.predict(table)

    for source in (*tmp_path.iterdir(), from_pandas):
        np.testing.assert_array_equal(model.predict(source), expected)
        np.testing.assert_array_equal(
            ctr.train(source, "click", ctr.Settings(bits=16)).model.state, model.state
        )
    np.testing.assert_array_equal(
        model.predict(table.select(reversed(table.columns))), expected
    )
    rows = json.loads(table[:200].write_json())
    assert [model.predict_one(row) for row in rows] == expected[:200].tolist()


def test_formatted_amounts_predict_like_plain_ones(model, log):
    plain = log.table[:4].with_columns(n14=pl.Series([1200, 3, None, 7]))
    formatted = plain.with_columns(n14=pl.Series(["1,200", "$3.00", "n/a", "7"]))
    assert model.predict(formatted).tolist() == model.predict(plain).tolist()
    assert [model.predict_one(row) for row in formatted.to_dicts()] == model.predict(
        plain
    ).tolist()


def test_a_missing_feature_is_named(model, log):
    with pytest.raises(InputError, match="no 'c3' column"):
        model.predict(log.table.drop("c3"))
    with pytest.raises(InputError, match="lacks c3"):
        model.predict_one(log.table.drop("c3").row(0, named=True))


def test_nested_values_are_refused():
    with pytest.raises(InputError, match="'x' holds Struct"):
        frame_cells(pl.DataFrame({"x": [{"a": 1}]}), ["x"])


def test_long_lists_are_read_and_endless_crosses_refused():
    tags = list(range(3000))
    assert len(encoded(tags)[0]) == 3001
    with pytest.raises(InputError, match="cross fewer"):
        encoded(tags, Features([Column("x")], [("x", "x")]))
