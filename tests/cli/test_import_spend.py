"""`autobid import-spend`, run beside a daemon."""

import json

from tests.core.helpers import JUNE, TICK
from tests.operations.site import command, write_config


async def test_an_import_names_the_campaigns_that_the_history_does_not_know(
    site, tmp_path
):
    spend = tmp_path / "spend.csv"
    spend.write_text(
        f"campaign_id,as_of,spent\na,{JUNE + TICK / 2},12\nbb,{JUNE + TICK / 2},5\n"
    )
    out, error = await site.run("import-spend", spend, "--json")
    await site.tick()
    await site.status()

    assert json.loads(out)["unknown_campaigns"] == ["bb"]
    assert "does not know 1 of these campaigns: 'bb'." in error
    assert (await site.get("/campaigns/a"))["spent_micros"] == 12_000_000


async def test_an_import_needs_no_history(site, tmp_path):
    spend, damaged = tmp_path / "spend.csv", tmp_path / "damaged.sqlite"
    spend.write_text(f"campaign_id,as_of,spent\na,{JUNE + TICK / 2},12\n")
    damaged.write_text("not a database")
    sections = {
        "storage": {"folder": tmp_path / "data"},
        "history": {"url": f"sqlite:///{damaged}"},
    }
    config = write_config(tmp_path / "other.toml", sections)
    out, error = await command("import-spend", spend, "--json", "--config", config)
    await site.tick()
    await site.status()

    assert json.loads(out)["unknown_campaigns"] is None
    assert "ids were not checked" in error
    assert (await site.get("/campaigns/a"))["spent_micros"] == 12_000_000
