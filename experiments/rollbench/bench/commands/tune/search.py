"""Chooses the next candidate to measure, from the bottlenecks of the best candidates so far."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rollbench.analysis import tuning_moves as moves
from rollbench.analysis.recommendation import TOLERANCE, measured, median
from rollbench.analysis.summary import usage_by_role
from rollbench.bench.commands.tune.space import Candidate, SearchSpace
from rollbench.core.metrics.sizing import ACTOR_BYTES
from rollbench.core.metrics.survey import Survey
from rollbench.results.sweep import Point
from rollbench.runtime.roles import INFERENCE

# A candidate with this share of the leader's rate may really be faster, since windows are noisy.
_CONTENDER_SHARE = 0.85
_CEILING_MARGIN = 1.15  # the factor by which an estimated ceiling may be too low
_MOST_CONTENDERS = 4


@dataclass(frozen=True)
class Search:
    """The state of the search: the candidates measured so far, and what is worth trying next."""

    space: SearchSpace
    tried: Mapping[Candidate, Point]
    survey: Survey | None
    width: int  # the samples that one step of one env yields
    memory_bytes: float

    def ranked(self) -> list[Candidate]:
        """List the candidates that were measured successfully, the fastest first."""
        rated = [each for each, point in self.tried.items() if measured([point])]
        return sorted(rated, key=self._rate, reverse=True)

    def contenders(self) -> list[Candidate]:
        """List the few fastest candidates that are within measurement noise of the leader."""
        ranked = self.ranked()[:_MOST_CONTENDERS]
        return [
            each for each in ranked if self._rate(each) >= _CONTENDER_SHARE * self._rate(ranked[0])
        ]

    def proposals(self) -> Iterator[tuple[Candidate, float]]:
        """Yield untried candidates, the most promising first, each with its expected rate.

        Changes that are predicted to pay, or that address a contender's bottleneck, come before all
        other changes. Within each of those groups, changes to the fastest candidate come first.
        """
        contenders = self.contenders()
        for kind in (moves.indicated, moves.others):
            for start in contenders[:2] if kind is moves.indicated else contenders:
                point = self.tried[start]
                first = moves.predicted(point, self.survey, start.step_ready)
                for move in [*first, *kind(point, start.vectorization)]:
                    end = self.space.moved(start, point.rollout_length, move)
                    if end and self._may_win(end, start, move, contenders[0]):
                        growth = end.stepping / start.stepping
                        expected = median(point) * min(growth, math.sqrt(growth))
                        yield end, min(expected, self.env_ceiling(end))

    def finalists(self) -> list[Candidate]:
        """List the candidates to measure again at the end of the search.

        They are the winner, the runner-up, and the best candidate on the Ray backend. The last is
        included because `plan` needs a measurement on Ray.
        """
        ranked = self.ranked()
        winner = (
            [cheapest_of_the_best({each: self.tried[each] for each in ranked})] if ranked else []
        )
        best = list(dict.fromkeys(winner + ranked))[:2]
        on_ray = [each for each in best + ranked if each.backend == "ray"]
        return list(dict.fromkeys(best + on_ray[:1]))

    def env_ceiling(self, each: Candidate) -> float:
        """Return a candidate's samples per second if nothing but env steps took time."""
        if self.survey is None:
            return math.inf
        return each.stepping * self.width / self.survey.sample_seconds

    def _may_win(self, end: Candidate, start: Candidate, move: moves.Move, best: Candidate) -> bool:
        """Return whether the candidate `end` is untried, can run, and might beat the leader."""
        if end in self.tried or self._memory(end) > self.memory_bytes:
            return False
        for other, point in self.tried.items():
            alike = (other.vectorization, other.backend) == (end.vectorization, end.backend)
            alike &= other.inference == end.inference
            larger = end.actors >= other.actors and end.envs_per_actor >= other.envs_per_actor
            if point.status == "failed" and alike and larger and end[:2] != start[:2]:
                return False
        point = self.tried[start]
        if move == moves.CPU and not _on_gpu(point):
            return False
        if move == moves.ASYNC and self._threads_work():
            return False
        ceiling = self.env_ceiling(end)
        if move == moves.ONE_PROCESS:  # in one process, acting and learning cannot overlap
            roles = usage_by_role(point.repeats)
            actors = roles["actors"]
            network = roles.get(INFERENCE.name, actors)  # a served actor also waits in the queue
            acting = actors.working("env_step", "reset") + network.working("inference")
            if start.at_once:  # the envs' waits overlap, but threads share the GIL
                computing = actors.cpu / actors.samples * (start.vectorization == "threads")
                acting = max(acting / start.actors, min(acting, computing))
            ceiling = min(ceiling, 1 / (acting + roles["learner"].working("update")))
        return _CEILING_MARGIN * ceiling >= self._rate(best)

    def _threads_work(self) -> bool:
        return any(each.vectorization == "threads" for each in self.ranked())

    def _memory(self, each: Candidate) -> float:
        """Estimate the bytes of memory that a candidate needs.

        A measured process's fixed overhead inflates its memory per env, so the lowest figure per
        env is used. An actor's figure includes its network unless a server holds that, so it comes
        from candidates that are alike in this, once there are any.
        """
        seen = [(c, self.tried[c].repeats[-1].memory_bytes) for c in self.ranked()]
        is_served = self.space.has_server(each)
        alike = [(c, used) for c, used in seen if self.space.has_server(c) == is_served]
        per_env = [
            max(0, used.get("actor", used.get("process", 0)) - ACTOR_BYTES) / c.envs_per_actor
            for c, used in alike or seen
            if c.vectorization != "async"
        ]
        total = max(used.get("learner", 0) + used.get("replay", 0) for _, used in seen)
        server = max(used.get(INFERENCE.noun, 0) for _, used in seen)
        if is_served:  # until a server is measured, the learner stands in, as it also holds torch
            total += server or max(used.get("learner", 0) for _, used in seen)
        elif not alike:  # each actor will hold what only the server has held so far
            total += each.actors * max(0, server - ACTOR_BYTES)
        return total + each.processes * ACTOR_BYTES + each.envs * min(per_env, default=0)

    def _rate(self, each: Candidate) -> float:
        return median(self.tried[each])


def cheapest_of_the_best(points: Mapping[Candidate, Point]) -> Candidate:
    """Return the candidate that needs the least hardware, among those about as fast as the best."""

    def cost(each: Candidate) -> tuple[float, ...]:
        point, processes, threads = points[each], each.processes, each.learner_threads
        if point.sizing and point.sizing.inference != "actor":
            processes += point.sizing.inference == "central"
            threads += point.sizing.inference_threads
        return _on_gpu(point), processes, threads, each.envs, -median(point)

    enough = (1 - TOLERANCE) * max(map(median, points.values()))
    return min((each for each, point in points.items() if median(point) >= enough), key=cost)


def _on_gpu(point: Point) -> bool:
    return any(repeat.device.device == "cuda" for repeat in point.repeats)
