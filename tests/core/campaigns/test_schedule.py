import numpy as np
import pytest

from autobid.core.campaigns.schedule import parse_schedule
from autobid.errors import InputError


def week(*ranges):
    quarters = np.zeros(672, bool)
    for days, first, last in ranges:
        for day in days:
            quarters[
                np.arange(int((day * 24 + first) * 4), int((day * 24 + last) * 4)) % 672
            ] = True
    return quarters


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        ("12:00-24:00", [(range(7), 12, 24)]),
        ("12-24", [(range(7), 12, 24)]),
        ("12:00 to 23:59", [(range(7), 12, 24)]),
        ("12-0", [(range(7), 12, 24)]),
        ("09:30–17:00", [(range(7), 9.5, 17)]),
        ("9 AM - 5:15 pm", [(range(7), 9, 17.25)]),
        ("Mon-Fri 09:00-17:00; Sat 10-14", [(range(5), 9, 17), ([5], 10, 14)]),
        (
            "Mon, Wednesday: 8-12, 14-18, Sun 1-2",
            [([0, 2], 8, 12), ([0, 2], 14, 18), ([6], 1, 2)],
        ),
        ("Sun 22-02", [([6], 22, 26)]),
        ("Fri-Mon", [([4, 5, 6, 0], 0, 24)]),
        ("weekends 0-24;", [([5, 6], 0, 24)]),
    ],
)
def test_a_schedule_gives_its_quarter_hours(text, ranges):
    assert (parse_schedule(text) == week(*ranges)).all()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "9",
        "9-9",
        "24-0",
        "9-25",
        "9:10-17",
        "9-5pm",
        "Mon-Foo",
        "9-17 Mon",
        "1-2;" * 9999,
    ],
    ids=lambda text: text[:9],
)
def test_an_unclear_schedule_is_refused(text):
    with pytest.raises(InputError):
        parse_schedule(text)
