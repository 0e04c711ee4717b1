"""`autobid explain`, run beside a daemon."""

import re


async def test_explain_shows_each_step_and_the_index(site):
    await site.pass_hours(1, spend_at_one=1000)
    bid = site.driver.bids["a"]
    await site.bid_becomes("a", bid)

    text, _ = await site.run("explain", "a")
    past = await site.json("explain", "a", "--at", "2026-06-01T02:05+02:00")
    _, error = await site.run("explain", "a", "--at", "2026-05-01", exits=2)

    assert re.search(
        r"Spent .*Planned .*Curve's bid +\d.*P [+-]\d.*I [+-]\d.*D [+-]\d.*Guards",
        text,
        re.DOTALL,
    )
    assert f"{bid / 1e6:.4f} USD on 1 ad" in text
    assert past["decision"]["time"] == "2026-06-01T00:00:00Z"
    assert "no bid at or before 2026-05-01" in error
