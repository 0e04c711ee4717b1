import asyncio

import pytest
from structlog.testing import capture_logs

from autobid.errors import InputError, Unavailable
from autobid.service.runtime import backoff
from autobid.service.runtime.daemon import keep_trying


def scripted(*outcomes):
    """Work that raises or returns each outcome in turn. A float is seconds of health first."""
    left = list(outcomes)

    async def work():
        if isinstance(left[0], float):
            await asyncio.sleep(left.pop(0))
        outcome = left.pop(0)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    return work


def test_pauses_double_up_to_five_seconds():
    pauses = [backoff.pause_seconds(failures) for failures in (1, 2, 3, 8, 10**6)]
    assert pauses == [0.05, 0.1, 0.2, 5, 5]
    assert 0.1 <= backoff.spread_pause_seconds(3) <= 0.2


async def test_a_spell_of_health_forgives_earlier_failures(monkeypatch):
    monkeypatch.setattr(backoff, "_LONGEST_PAUSE_SECONDS", 0.5)
    down = Unavailable("down")
    work = scripted(down, asyncio.CancelledError(), 0.6, down, "done")

    with capture_logs() as logged:
        assert await keep_trying("test", work) == "done"

    assert [line["pause_seconds"] for line in logged] == [0.05, 0.1, 0.05]
    assert logged[0]["cause"] == "down"


async def test_bad_input_is_not_tried_again():
    with pytest.raises(InputError):
        await keep_trying("test", scripted(InputError("bad"), "done"))


async def test_a_role_that_fails_while_tidying_up_still_stops():
    async def role():
        try:
            await asyncio.Event().wait()
        finally:
            raise Unavailable("down")

    running = asyncio.create_task(keep_trying("test", role))
    await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running], timeout=5)

    assert running.cancelled()


async def test_polling_returns_the_first_sight_that_will_do_and_lets_errors_out():
    look = scripted(3, 2, 0, Unavailable("down"), 0)

    assert await backoff.poll(lambda: look(), until=lambda unread: unread == 0) == 0
    with pytest.raises(Unavailable):
        await backoff.poll(look, until=lambda unread: unread == 0)
