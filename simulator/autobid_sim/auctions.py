"""Ad auctions, many at once: generalized second price over several slots, and first price."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Floats, Ints


@dataclass(frozen=True)
class Rules:
    """How slots are sold. `slots` is how often each is looked at, against the top one."""

    slots: tuple[float, ...] = (1.0, 0.7, 0.5)
    first_price: bool = False


@dataclass(frozen=True)
class Outcome:
    """A row per auction and a column per bidder. Prices are per click, in the unit of the bids."""

    slot: Ints  # 0 is the top; -1 for a loser
    attention: Floats  # the slot's factor on the chance of a click; 0 for a loser
    price: Floats  # what a click costs; 0 for a loser
    # [slot, auction, bidder]: the lowest bid that takes this slot or a better one.
    thresholds: Floats


def run_auctions(
    bids: Floats, quality: Floats, reserve: Floats | float, rules: Rules
) -> Outcome:
    """Rank each row's bidders by bid times quality, and price the slots.

    A bid under the reserve (a price per click) takes no part, so pad short rows with zero bids.
    Under second price a winner pays the least that would have kept its slot. Ties go to the left.
    """
    auctions, bidders = bids.shape
    slots = len(rules.slots)
    score = np.where(bids >= reserve, bids * quality, 0.0)
    order = np.argsort(-score, axis=1, kind="stable")
    rank = np.empty_like(order)
    np.put_along_axis(rank, order, np.arange(bidders), axis=1)
    ranked = np.zeros((auctions, max(bidders, slots + 1)))
    ranked[:, :bidders] = np.take_along_axis(score, order, axis=1)

    # A bidder does not compete with itself: once it is above a slot, the rival there is one rank
    # down.
    rivals = np.stack(
        [np.where(rank <= k, ranked[:, [k + 1]], ranked[:, [k]]) for k in range(slots)]
    )
    thresholds = np.maximum(rivals / quality, reserve)
    won = (rank < slots) & (score > 0)
    held = np.minimum(rank, slots - 1)
    price = (
        bids
        if rules.first_price
        else np.take_along_axis(thresholds, held[None], axis=0)[0]
    )
    return Outcome(
        slot=np.where(won, rank, -1),
        attention=np.where(won, np.asarray(rules.slots)[held], 0.0),
        price=np.where(won, price, 0.0),
        thresholds=thresholds,
    )
