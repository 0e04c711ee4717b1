"""`autobid status`, run beside a daemon."""

from tests.core.helpers import JUNE, TICK, event
from tests.operations.site import fleet, open_site


async def test_status_names_the_campaigns_off_plan_without_heavy_imports(tmp_path):
    async with open_site(tmp_path, fleet("calm", "\x1b[2Jloud")) as site:
        await site.tick([event(JUNE + TICK / 2, 900, "\x1b[2Jloud")])
        await site.status()

        text, imports = await site.run("status", python=["-X", "importtime"])
        document = await site.json("status")

    assert "\x1b" not in text
    assert text.index("\\x1b[2Jloud") < text.index("calm")
    assert "sqlalchemy" in imports
    assert not {"numpy", "polars", "fastapi"} & {
        line.rpartition("|")[2].strip() for line in imports.splitlines()
    }
    assert (document["campaigns"], document["money"][0]["spent_micros"]) == (
        2,
        900_000_000,
    )
