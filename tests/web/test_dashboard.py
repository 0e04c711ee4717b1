"""The dashboard in headless Chromium."""

import asyncio
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from autobid.service.runtime.daemon import cancel
from autobid.web.server import serve
from tests.core.helpers import event
from tests.operations.site import fleet, free_port, open_site
from tests.servers import skip_unless_ci

MARKUP = '"><img src=x onerror=alert(1)></title><script>alert(2)</script>&id=a#'


@pytest.fixture
async def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_unless_ci("chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(viewport={"width": 1240, "height": 900})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
        await browser.close()


async def test_an_operator_goes_from_the_fleet_to_a_campaign_with_nothing_from_outside(
    site, page
):
    await site.pass_hours(3, spend_at_one=1500)
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))

    await page.goto(site.url)
    for chart in ("Budget fulfillment", "Feed lag in minutes"):
        await expect(
            page.get_by_role("img", name=chart).locator("path[fill=none]").first
        ).to_be_attached()
    track, bar = [
        await page.locator(part).first.bounding_box() for part in (".pace", ".pace i")
    ]
    assert bar["x"] == track["x"]
    await page.get_by_role("link", name="c", exact=True).click()

    await expect(page.locator("h1")).to_have_text("c")
    await expect(page.locator(".figures b").first).to_have_text(
        f"{site.driver.bids['c'] / 1e6:.4f}"
    )
    await expect(page.locator("svg.chart")).to_have_count(3)
    assert "No data" not in await page.content()
    assert faults == []
    assert all(url.startswith(site.url) for url in requests)


async def test_the_page_follows_the_daemon_and_says_when_it_is_gone(site, page):
    await page.goto(site.url)
    await site.post("/switches", {"action": "freeze", "note": "drill"})
    await expect(page.get_by_text("freeze all campaigns")).to_be_visible()
    await expect(page.get_by_role("alert")).to_be_hidden()

    await site.driver.stop()

    await expect(page.get_by_role("alert")).to_contain_text("out of date")


async def test_users_text_stays_text_and_fits_a_phone(tmp_path, page):
    await page.set_viewport_size({"width": 390, "height": 800})
    async with open_site(tmp_path, fleet(MARKUP, market=MARKUP)) as site:
        await site.post(
            "/switches",
            {"action": "freeze", "campaign_id": MARKUP, "by": MARKUP, "note": MARKUP},
        )
        await site.tick([event(site.now, 5, MARKUP)])
        await site.status()

        async def check():
            assert MARKUP in await page.inner_text("body")
            assert await page.locator("body img, body script").count() == 0
            assert await page.locator("html").evaluate(
                "it => it.scrollWidth <= it.clientWidth"
            )

        await page.goto(site.url)
        await check()
        await page.get_by_role("link", name=MARKUP).first.click()
        await expect(page.locator("h1")).to_have_text(MARKUP)
        await check()
        await page.get_by_label("Campaign id").fill(MARKUP + "?")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("No campaign has the id")).to_be_visible()
        await check()


async def test_a_page_of_another_origin_can_neither_read_nor_stop(site, page):
    async def other_site(scope, receive, send):
        await send(
            {
                "type": "http.response.start",
                "status": 200,
                "headers": [(b"content-type", b"text/html")],
            }
        )
        await send({"type": "http.response.body", "body": b"<p>Another site"})

    port = free_port()
    serving = asyncio.create_task(serve(other_site, "127.0.0.1", port))
    await asyncio.sleep(0)
    await page.goto(f"http://127.0.0.1:{port}")
    outcomes = await page.evaluate(
        """async url => {
            const body = '{"action": "stop"}', headers = {"Content-Type": "application/json"};
            await fetch(url + "/switches", {method: "POST", body, mode: "no-cors"}).catch(() => {});
            const post = {method: "POST", body, headers};
            const tries = [fetch(url + "/bids"), fetch(url + "/switches", post)];
            return (await Promise.allSettled(tries)).map(outcome => outcome.status);
        }""",
        site.url,
    )
    await cancel([serving])

    assert outcomes == ["rejected", "rejected"]
    assert (await site.get("/switches"))["log"] == []
