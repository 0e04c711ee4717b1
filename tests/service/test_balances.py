"""Imports of spend that would hide charges."""

from datetime import timedelta

import pytest

from autobid.errors import InputError
from tests.core.helpers import JUNE, TICK, event
from tests.service.helpers import daemon, fleet


async def test_a_balance_from_the_future_is_refused_and_hides_no_charge(tmp_path):
    balance = {"campaign_id": "c0", "as_of": (JUNE + timedelta(hours=2)).isoformat(), "spent": 3}
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(1, budget=100))
        await rig.tick()

        with pytest.raises(InputError, match=r"'c0'.*in the future"):
            await rig.load(balances=[balance])
        await rig.edit("balances", balance)
        await rig.tick()
        await rig.send([event(JUNE + 1.5 * TICK, 500, "c0")])

        assert await rig.tick() == {"c0": 0}
        assert rig.column("spent_micros") == {"c0": 500_000_000}
        assert "in the future" in rig.alerts["bad_rows"].message
        assert [letter.kind for letter in await rig.dead_letters()] == ["edit"]
