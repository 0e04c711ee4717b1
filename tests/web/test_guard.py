"""Who may use the HTTP API, and how much they may send."""

import asyncio
import socket

import httpx
import pytest

from autobid.errors import InputError
from autobid.service.settings.loading import load_settings
from autobid.web import uploads
from autobid.web.server import serve
from tests.operations.site import fleet, open_site, until, write_config

TOKEN = "a-token-for-this-test"
STOP = {"action": "stop"}


async def test_another_sites_page_can_neither_read_nor_change(site):
    for headers in [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        {"Host": "rebound.example"},
        {
            "Host": "127.0.0.1.rebound.example",
            "Origin": "http://127.0.0.1.rebound.example",
        },
        {"Host": "[broken"},
    ]:
        assert (await site.client.get("/bids", headers=headers)).status_code == 403, (
            headers
        )
        assert (
            await site.client.post("/switches", json=STOP, headers=headers)
        ).status_code == 403, headers
    for kind in [
        "text/plain",
        "application/x-www-form-urlencoded",
        "text/plain; application/json",
        "",
    ]:
        for path in ["/switches", "/campaigns"]:
            answer = await site.client.post(
                path, content='{"action": "stop"}', headers={"Content-Type": kind}
            )
            assert answer.status_code == 415
    assert (await site.get("/switches"))["log"] == []


async def test_our_own_page_and_a_followed_link_are_let_in(site):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    page = await site.client.get("/", headers=link)

    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert (
        await site.client.post("/switches", json=STOP, headers=link)
    ).status_code == 403
    assert (
        await site.client.post("/switches", json=STOP, headers={"Origin": site.url})
    ).status_code == 200
    assert (
        await site.client.get("/bids", headers={"Host": "localhost:9000"})
    ).status_code == 200


async def test_with_a_token_only_the_probes_are_open(tmp_path):
    async with (
        open_site(tmp_path, fleet("a"), http={"token": TOKEN}) as site,
        httpx.AsyncClient(base_url=site.url, trust_env=False) as stranger,
    ):
        for path in ["/", "/bids", "/metrics", "/openapi.json", "/health/../bids"]:
            assert (await stranger.get(path)).status_code == 401
        for given in [
            "Bearer wrong",
            "Bearer",
            "Basic ???",
            b"Bearer \xe9",
            b"Basic \xe9",
        ]:
            assert (
                await stranger.post(
                    "/switches", json=STOP, headers={"Authorization": given}
                )
            ).status_code == 401
        assert [
            (await stranger.get(path)).status_code for path in ["/health", "/ready"]
        ] == [200, 200]
        assert (await stranger.get("/", auth=("anyone", TOKEN))).status_code == 200
        assert (
            await site.client.get("/bids", headers={"Host": "autobid.example"})
        ).status_code == 200
        assert (
            await site.client.get("/bids", headers={"Origin": "https://other.example"})
        ).status_code == 403


async def test_a_body_over_the_limit_is_refused_with_or_without_a_length(tmp_path):
    async def chunks():
        for _ in range(3):
            yield b" " * 1000

    json = {"Content-Type": "application/json"}
    async with open_site(tmp_path, fleet("a"), http={"max_body_bytes": 2000}) as site:
        for body in [b" " * 2001, chunks()]:
            answer = await site.client.post("/events", content=body, headers=json)
            assert (answer.status_code, "2,000 bytes" in answer.text) == (413, True)
        assert (
            await site.client.post("/events", content=b"[]".ljust(2000), headers=json)
        ).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "ads.example"])
def test_settings_that_would_listen_beyond_loopback_need_a_token(tmp_path, host):
    with pytest.raises(InputError, match="Set a token"):
        load_settings(write_config(tmp_path / "open.toml", {"http": {"host": host}}))

    guarded = write_config(
        tmp_path / "guarded.toml", {"http": {"host": host, "token": TOKEN}}
    )
    assert TOKEN not in repr(load_settings(guarded))


async def test_a_port_that_is_taken_is_named():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="Cannot listen"),
    ):
        await asyncio.wait_for(serve(None, "127.0.0.1", taken.getsockname()[1]), 10)


async def test_an_upload_waits_for_room_and_a_stalled_one_gives_up_its_place(
    tmp_path, monkeypatch
):
    began, ended, read_body = [], [], uploads._read_body

    async def watched(request):
        began.append((request.url.path, len(ended)))
        try:
            return await read_body(request)
        finally:
            ended.append(request.url.path)

    async def reading():
        return began

    monkeypatch.setattr(uploads, "_read_body", watched)
    monkeypatch.setattr(uploads, "_MOST_BUFFERED", 1)
    monkeypatch.setattr(uploads, "_BODY_SECONDS", 2)
    async with open_site(tmp_path, fleet("a")) as site:
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", site.client.base_url.port
        )
        writer.write(b"POST /curves HTTP/1.1\r\nHost: localhost\r\n")
        writer.write(
            b"Content-Type: text/csv\r\nContent-Length: 100\r\n\r\ncampaign_id"
        )
        await until(reading)
        await site.post("/events", [])
        answer = await reader.readline()
        writer.close()

    assert b" 408 " in answer
    assert began == [("/curves", 0), ("/events", 1)]
