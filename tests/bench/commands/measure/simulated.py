"""A simulated trainer on a fake clock, which produces the same counts as a real trainer would."""

import numpy as np

from rollbench.bench.commands.measure import roles
from rollbench.bench.commands.measure.counts import StepCounts, Stream
from rollbench.bench.commands.measure.cycles import choose_window
from rollbench.bench.commands.measure.inside import layout

STEP_SECONDS = 0.01


class Env:
    def __init__(self, place, episode=50, thread=1, named=0, origin=layout.LIBRARY):
        self.place, self.episode, self.thread, self.named = place, episode, thread, named
        self.origin, self.declared = origin, False
        self.age, self.rows, self.calls = 0, [], []

    def step(self, began, ended, is_new_turn=False):
        row = np.zeros(len(layout.FIELDS))
        row[[layout.STEPS, layout.CALLS, layout.ENVS]] = 1
        row[layout.TIME], row[layout.STEP_SECONDS] = began, ended - began
        row[layout.FRESH], row[layout.TURNS] = self.age == 0, is_new_turn
        self.age = (self.age + 1) % self.episode
        row[layout.EPISODES] = self.age == 0
        self.rows.append(row)
        self.calls.append((began, ended, 1))

    def stream(self):
        rows = np.array(self.rows)
        totals = rows.sum(0)
        totals[layout.ENVS], totals[layout.DECLARED] = 1, self.declared
        return Stream(
            key=f"{self.place} {self.thread}",
            origin=self.origin,
            env_class="Env",
            name=self.place,
            process=self.thread,
            thread=self.thread,
            instance=id(self),
            places=[f"train.py:{self.place}:1"],
            evaluation_names=self.named,
            rows=rows,
            totals=totals,
            calls=np.array(self.calls[-layout.RING_CALLS :]),
        )


class Measured(Exception):
    pass


class Trainer:
    """A simulated trainer. If `shows_updates` is true, it acts as one with a torch optimizer."""

    def __init__(self, shows_updates=True, has_jax=False):
        self.shows_updates, self.has_jax = shows_updates, has_jax
        self.now, self.next_poll = 100.0, np.inf
        self.envs, self.last, self.updates = {}, {}, []

    def play(self, steps, *envs):
        """Step the envs concurrently, as their threads would."""
        for _ in range(steps):
            for n, env in enumerate(envs):
                began = self.now + n * 1e-4
                env.step(began, began + STEP_SECONDS, self.last.get(env.thread) is not env)
                self.envs[env], self.last[env.thread] = None, env
            self.now += STEP_SECONDS
            if self.now >= self.next_poll:
                self.poll()

    def learn(self, seconds):
        self.now += seconds
        if self.shows_updates:
            self.updates.append(self.now - 1e-6)

    def counts(self):
        streams = [env.stream() for env in self.envs]
        updates = np.array(self.updates)
        return StepCounts(streams, updates, has_optimizer=self.shows_updates, has_jax=self.has_jax)

    def poll(self):
        self.next_poll = self.now + 0.5
        counts = self.counts()
        self.choice = choose_window(counts, roles.assign(counts, set()), 2)
        if self.choice and (not self.choice.doubts or self.now > 180):
            raise Measured

    def measure(self, cycle, start=lambda: None):
        """Run `start`, and then `cycle` until `measure` would stop. Return the rate."""
        self.next_poll = self.now
        try:
            start()
            while True:
                cycle()
        except Measured:
            return self.choice.window.steps / self.choice.window.seconds
