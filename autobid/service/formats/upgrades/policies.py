"""Steps for a policy, which journal records and an engine's state both hold."""

from typing import Any


def add_ceilings(policy: dict[str, Any]) -> dict[str, Any]:
    return policy | {"bid_ceilings": {}}
