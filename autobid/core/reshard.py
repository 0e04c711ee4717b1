"""Deal campaigns out to another number of shards, with their spend and what was learned."""

from collections.abc import Sequence

from autobid.core.base.resharding import Share, resharded
from autobid.core.engine import Engine
from autobid.errors import InputError


def reshard(engines: Sequence[Engine], shards: int) -> list[Engine]:
    """Each piece of state says how it is dealt out, where it is declared."""
    states = [engine.state for engine in engines]
    if len({state.tick_us for state in states}) > 1:
        raise InputError(
            "The shards are at different ticks. "
            "Let every shard make the same tick, then stop them."
        )
    campaign_keys = [state.roster.terms.key for state in states]
    budget_keys = [state.budgets.terms.key for state in states]
    shares = [
        Share(shard, shards, campaign_keys, budget_keys) for shard in range(shards)
    ]
    return [Engine.from_state(resharded(states, share)) for share in shares]
