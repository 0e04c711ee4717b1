import re
from xml.etree import ElementTree

import numpy as np
import pytest

from autobid.reports.charts import Axis, Series, bars, chart, histogram
from autobid.reports.pages import Section, page

MARKUP = '<b id="x">&'


def texts(svg):
    return [
        node.text
        for node in ElementTree.fromstring(svg).iter()
        if node.tag.endswith("text")
    ]


def test_users_text_stays_text():
    drawings = [
        chart(
            MARKUP,
            [Series(MARKUP, [0, 1], [1, 2]), Series("b", [0], [1])],
            Axis(MARKUP),
            Axis(MARKUP),
        ),
        bars(MARKUP, [MARKUP], {MARKUP: [1], "b": [2]}),
        histogram(MARKUP, {MARKUP: [1, 2, 2]}),
    ]
    section = Section(MARKUP, MARKUP, {MARKUP: MARKUP}, drawings, [{MARKUP: MARKUP}])

    assert all(MARKUP in texts(drawing) for drawing in drawings)
    assert "<b id" not in page(MARKUP, [section], MARKUP, [MARKUP])


@pytest.mark.parametrize("kind", ["number", "percent", "time", "log"])
@pytest.mark.parametrize(
    "values", [[], [0], [5], [5, 5], [np.nan, np.inf, 1], [-3, 1e-9, 1.8e15]]
)
def test_awkward_values_still_draw(kind, values):
    axis = Axis(kind=kind)
    drawings = [
        chart("t", [Series("a", values, values)], axis, axis),
        histogram("t", {"a": values}, axis),
        bars("t", ["n"] * len(values), {"a": values}, axis),
    ]

    for drawing in drawings:
        assert texts(drawing)[0] == "t"
        assert not re.search("nan|inf", drawing)


def test_a_long_line_stays_small_and_keeps_its_spike():
    values = np.zeros(1_000_000)
    values[123_457] = 1
    drawing = chart("t", [Series("a", np.arange(len(values)), values)])

    assert len(drawing) < 20_000
    assert (
        len(
            set(
                re.findall(
                    r"L[\d.]+ ([\d.]+)",
                    re.search(r'd="([^"]*)" fill="none"', drawing)[1],
                )
            )
        )
        == 2
    )
