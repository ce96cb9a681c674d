"""PettingZoo's envs, whose agents all share one policy."""

from typing import Any

from gymnasium import Space

from rollbench.actors.envs.old_gym import converted
from rollbench.core.errors import BadInput


def is_pettingzoo(env: object) -> bool:
    return callable(getattr(env, "observation_space", None))


def is_parallel(env: object) -> bool:
    return is_pettingzoo(env) and not hasattr(env, "agent_iter")


def shared_spaces(env: Any) -> tuple[Space[Any], Space[Any]]:
    """Of every agent: its observations, and its actions."""
    if not getattr(env, "possible_agents", None):
        raise BadInput("a PettingZoo env needs possible_agents, the list of all that may take part")
    first, *others = env.possible_agents
    for kind, pad in (("observation", "pad_observations_v0"), ("action", "pad_action_space_v0")):
        space = getattr(env, f"{kind}_space")
        if odd := [agent for agent in others if space(agent) != space(first)]:
            raise BadInput(
                f"all agents share one policy, so they need the same {kind} space, but {first} "
                f"has {space(first)} and {odd[0]} has {space(odd[0])}. "
                f"Pad them: pip install supersuit, and add --wrapper supersuit:{pad}"
            )
    return converted(env.observation_space(first)), converted(env.action_space(first))
