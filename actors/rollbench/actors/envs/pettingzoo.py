"""Recognises PettingZoo envs and reads their spaces. All of an env's agents share one policy."""

from typing import Any

from gymnasium import Space

from rollbench.actors.envs.old_gym import converted
from rollbench.core.errors import BadInput


def is_pettingzoo(env: object) -> bool:
    return callable(getattr(env, "observation_space", None))


def is_parallel(env: object) -> bool:
    """Return whether the env has PettingZoo's parallel API, in which all agents act at once."""
    return is_pettingzoo(env) and not hasattr(env, "agent_iter")


def shared_spaces(env: Any) -> tuple[Space[Any], Space[Any]]:
    """Return the observation space and the action space that all of the env's agents share.

    Raises `BadInput` if the agents' spaces differ.
    """
    if not getattr(env, "possible_agents", None):
        raise BadInput(
            "this PettingZoo env has no possible_agents. Set that attribute to the list of all "
            "agents that can appear in an episode."
        )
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
