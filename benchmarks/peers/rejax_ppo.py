"""Measure rejax, which compiles env and learner together, on the matched PPO workload."""

import argparse

import jax
from matched import Ppo, expect
from output import emit
from rejax import PPO
from window import Window


def build() -> PPO:
    return PPO.create(
        env=Ppo.ENV,
        num_envs=Ppo.ENVS,
        num_steps=Ppo.BATCH // Ppo.ENVS,
        num_epochs=Ppo.EPOCHS,
        num_minibatches=Ppo.BATCH // Ppo.MINIBATCH,
        agent_kwargs={"hidden_layer_sizes": Ppo.HIDDEN, "activation": "tanh"},
    )


def verify(state, window: Window) -> dict[str, object]:
    policy, value = (
        [leaf for leaf in jax.tree.leaves(each.params) if leaf.ndim == 2]
        for each in (state.actor_ts, state.critic_ts)
    )
    steps = window.counts["gradient_steps"] * Ppo.BATCH / window.counts["samples"]
    return expect(
        policy=(sorted(each.shape for each in policy), [(4, 64), (64, 2), (64, 64)]),
        value=(sorted(each.shape for each in value), [(4, 64), (64, 1), (64, 64)]),
        dtype=({str(each.dtype) for each in policy + value} == {"float32"}, True),
        steps_per_update=(steps, Ppo.STEPS_PER_UPDATE),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=10.0, help="the minimum time to measure for"
    )
    parser.add_argument("--iterations", type=int, default=1, help="updates in one compiled call")
    args = parser.parse_args()

    ppo = build()
    state = ppo.init_state(jax.random.PRNGKey(0))

    @jax.jit
    def train(state):
        return jax.lax.fori_loop(0, args.iterations, lambda _, s: ppo.train_iteration(s), state)

    def counters() -> dict[str, int]:
        return {"samples": int(state.global_step), "gradient_steps": int(state.actor_ts.step)}

    window = Window(args.seconds, counters)
    while not window.closed:
        state = jax.block_until_ready(train(state))
        window.boundary()
    emit({**window.figures(), "work": verify(state, window)}, ("rejax", "gymnax", "jax"))


if __name__ == "__main__":
    main()
