"""Tiers: named linked-job actors that outlive their run, and so stay warm."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

import ray

from replen_actors.actors.linked_job import LinkedJobActor
from replen_actors.base.version import code_version


def tier_group(labels: Mapping[str, str]) -> str:
    """The name that the tiers for these node labels share. Any of them can stand in for another."""
    return " ".join(["tier", *(f"{key}={value}" for key, value in sorted(labels.items()))])


def _prefix(tier: str) -> str:
    """The start of the name of a tier's actor that runs this code in this runtime environment."""
    environment = ray.get_runtime_context().runtime_env
    return f"{tier} @{hashlib.sha256(f'{code_version()} {environment}'.encode()).hexdigest()[:8]}"


def find_tier(tier: str) -> Any | None:
    """The tier's actor, which may have died. One that runs other code is ended."""
    found = None
    for name in ray.util.list_named_actors():
        if name.startswith(f"{tier} @"):
            try:
                actor = ray.get_actor(name)
            except ValueError:
                continue
            if name.startswith(_prefix(tier)) and found is None:
                found = actor
            else:
                ray.kill(actor)
    return found


def start_tier(tier: str, labels: Mapping[str, str], warm_up: bool) -> Any:
    # A killed actor keeps its name for a while, so each start has a new one.
    options = {"name": f"{_prefix(tier)}.{secrets.token_hex(3)}", "lifetime": "detached"}
    spread = LinkedJobActor.options(label_selector=dict(labels), scheduling_strategy="SPREAD", **options)  # type: ignore[attr-defined]
    return spread.remote(tier, warm_up)


def warm_tiers(at_most: int | None = None) -> list[Any]:
    """Start a tier for each CPU, without waiting for them."""
    cpus = int(ray.cluster_resources().get("CPU", 1))
    count = min(cpus, at_most or cpus)
    tiers = [f"{tier_group({})}-{number + 1}" for number in range(count)]
    return [find_tier(tier) or start_tier(tier, {}, warm_up=True) for tier in tiers]


def is_up(actor: Any) -> bool:
    """Whether the actor has finished its constructor."""
    return bool(ray._private.state.actors(actor._actor_id.hex()).get("State") == "ALIVE")
