"""Resolves --opponent: the player that the policy is evaluated against in a turn-based game."""

from dataclasses import replace

from rollbench.actors.collector import CollectorSettings
from rollbench.bench.harness.paths import is_random
from rollbench.config.settings import Settings
from rollbench.core.data.spaces import Spaces
from rollbench.core.errors import BadInput
from rollbench.results.policy_file import policy_path, read_policy, uses_own_network
from rollbench.runtime.evaluation import Opponent


def find_opponent(
    settings: Settings, typed: str | None, collector: CollectorSettings
) -> Opponent | None:
    """Return the opponent for evaluation, or None if the trained policy plays for all players.

    `typed` is the value of --opponent as the user typed it, before it became an absolute path.
    """
    environment, given = collector.environment, settings.opponent
    if given is None:
        return Opponent("random") if environment.competitive else None
    if environment.seats == 1:
        raise BadInput(
            f"--opponent is for turn-based games, and {settings.env} is not a PettingZoo AEC env "
            "with several players"
        )
    if is_random(given):
        return Opponent("random")
    path = policy_path(given)
    if not path.is_file():
        raise BadInput(f"--opponent must be random or a saved policy, and there is no file {path}")
    own_network = uses_own_network(path)
    if own_network and settings.network is None:
        raise BadInput(
            f"--opponent {typed} was trained with a --network of your own. Pass the same --network "
            "to this run."
        )
    policy = read_policy(path, settings.network if own_network else None)
    if _layout(policy.spec.spaces) != _layout(environment.spaces):
        raise BadInput(
            f"--opponent {typed} was trained on another game: its observations or actions are not "
            f"those of {settings.env}"
        )
    spec = replace(policy.spec, seats=environment.seats)
    # Use this run's network spec, because it carries the network's code to other hosts.
    if own_network:
        spec = replace(spec, encoder=collector.policy.encoder)
    return Opponent(typed or given, replace(policy, spec=spec))


def _layout(spaces: Spaces) -> object:
    """Return the parts of the spaces that must match for two policies to play the same game."""
    parts = [(part.path, part.shape, part.dtype) for part in spaces.observations.parts]
    return parts, spaces.observations.shape, spaces.actions
