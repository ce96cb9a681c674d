"""Writes a plan's recommendation, warnings and assumptions as sentences."""

from collections.abc import Iterator

from rollbench.analysis.forecast.fleets import SAME, SYSTEM_BYTES, USUAL_LINK, FleetForecast
from rollbench.analysis.forecast.forecasting import FARTHEST
from rollbench.analysis.forecast.planning import Planner
from rollbench.analysis.forecast.serving import STREAM_CPU
from rollbench.analysis.recommendation import TOLERANCE, measured, median, noise_warnings, problem
from rollbench.analysis.sweep_warnings import smaller_sizes
from rollbench.config.machines import MachineKind
from rollbench.config.settings import Settings
from rollbench.results.figures import (
    configuration,
    counted,
    duration,
    figure,
    joined,
    money,
    size,
    times,
)
from rollbench.results.plan import Limit, PlanOption
from rollbench.results.sweep import SweepResult
from rollbench.results.tune import TuneResult

LIMITS: dict[Limit, str] = {
    "cpu": "the cores",
    "learner": "the learner",
    "learner_cores": "the learner's cores",
    "inference": "the inference server",
    "replay": "the replay",
    "shards": "the replay's shards",
    "network": "the network",
    "shared": "what the envs share",
    "policy_lag": "the lag bound",
    "memory": "memory",
    "reach": "how far the measurements can be extended",
    "trainer": "the trainer",
}
_FASTER_LEARNER = 1.5
"""A learner counts as accelerated if its speed is over this multiple of its cores' speed."""


def fleet_name(option: PlanOption) -> str:
    """Name an option's hardware, as in "16 cores" or "gpu + 4 × worker"."""
    if option.learner is None:
        return counted(round(option.cores), "core")
    return option.learner + (f" + {option.workers:,} × {option.worker}" if option.worker else "")


def described(option: PlanOption, sign: str) -> str:
    """Describe an option's hardware, hours and cost. `sign` is that of the currency."""
    text = (
        f"{fleet_name(option)}, with {counted(option.actors, 'actor')}, in "
        f"{figure(option.hours)} hours ({figure(option.hours_low)} to {figure(option.hours_high)})"
    )
    if option.cost is None:
        return text
    costs = (money(cost or 0, sign) for cost in (option.cost, option.cost_low, option.cost_high))
    return "{}, for {} ({} to {})".format(text, *costs)


class Answer:
    """The sentences that explain a plan. The first of `options` is the recommended one."""

    def __init__(
        self, planner: Planner, result: SweepResult, settings: Settings, options: list[PlanOption]
    ) -> None:
        self._planner, self._settings, self._options = planner, settings, options
        self._result = result
        self._goal, self._model = planner.goal, planner.model
        self._sign = planner.machines.currency if planner.machines else ""
        self._chosen = planner.shown()[0]
        self._fastest = planner.frontier(planner.weighed)[-1]

    def lines(self) -> list[str]:
        gpu = [*self._gpu(), *self._inference(), *self._gpu_for_inference()]
        limits = [*self._ceiling(), *self._learner_threads()]
        return [*self._choice(), *self._resizing(), *gpu, *limits, *self._extrapolation()]

    def warnings(self) -> Iterator[str]:
        sizing = self._model.inputs.sizing
        yield from self._one_process()
        yield from smaller_sizes(self._result)
        for point in self._model.inputs.points:
            if (verdict := point.verdict) and verdict.changes.keys() - {"actors", "replay_shards"}:
                yield f"Before you rent, follow the sweep's advice and plan again. {verdict.advice}"
        if isinstance(self._result, TuneResult):
            yield (
                "A search has short windows, and may shrink the batch, which makes messages and "
                "updates look more expensive. For a more reliable plan, sweep this plan's "
                "train.yaml at several --actors, and plan from that sweep."
            )
        if reason := self._planner.declined:
            yield f"Some options are left out, because {reason}."
        if not isinstance(self._result, TuneResult):
            yield from noise_warnings(self._model.inputs.points)
        if sizing.bytes is None and any(each.workers for each in self._options):
            yield (
                "This result does not record the size of a sample, so the network's bandwidth is "
                "not counted. Run the sweep again to record it."
            )

    def _one_process(self) -> Iterator[str]:
        """Yield a warning if a single process was faster than Ray in the sweep."""
        result, used = self._result, self._model.inputs.points
        others = result.finalists if isinstance(result, TuneResult) else result.points
        serial = [p for p in others if p.sizing and p.sizing.backend == "serial"]
        alike = [p for p in measured(serial + result.baselines) if problem(p) == problem(used[0])]
        rate = max(map(median, alike), default=0)
        if rate > max(map(median, used)):
            yield (
                f"A plan is for Ray, and one process (--backend serial) was faster here: "
                f"{figure(rate)} samples/s, or {figure(self._goal.samples / rate / 3600)} hours on "
                "the machine that was measured."
            )

    def assumptions(self) -> Iterator[str]:
        chooser, machines = self._planner.chooser, self._planner.machines
        needs = chooser.needs(self._chosen.fleet, self._chosen.job)
        is_beside_learner = self._chosen.job.inference != "actor" and not needs.worker
        server = ", the inference server" if is_beside_learner else ""
        yield (
            f"Each actor has {counted(self._options[0].envs_per_actor or 0, 'env')} and needs "
            f"{size(needs.actor)} of memory. The learner{server} and the replay need "
            f"{size(needs.learner)}, and each machine another {size(SYSTEM_BYTES)}."
        )
        if needs.worker:
            yield f"Each worker's inference server needs {size(needs.worker)}."
        best = self._options[0]
        traffic = best.workers and best.bytes_per_second
        yield (
            f"The chosen option needs {size(best.memory_bytes)} on each machine with actors"
            + (f", and {size(round(traffic))}/s of the replay's network." if traffic else ".")
        )
        kinds = machines.learner + machines.workers if machines else []
        if names := _names([k for k in kinds if not k.memory_gib]):
            yield f"Without memory_gib, {names} is assumed to have memory for any number of actors."
        if names := _names([k for k in kinds if "core_speed" not in k.model_fields_set]):
            yield (
                f"The cores of {names} are taken to be as fast as those measured; "
                "run `rollbench probe` there to measure them."
            )
        if machines and any(not kind.network_gbps for kind in machines.workers):
            link = self._model.inputs.link or USUAL_LINK
            yield (
                f"Without network_gbps, a machine's network is assumed to carry "
                f"{figure(link.bytes_per_second * 8 / 1e9)} Gbit/s, with a round trip of "
                f"{duration(link.round_trip_seconds)}."
            )
        if best.workers and server:
            yield (
                "Each step of an actor on a worker waits for one round trip to the inference "
                f"server, and takes {duration(STREAM_CPU)} of CPU time on both machines."
            )
        if names := _names([k for k in kinds if k.has_gpu and k.gpus is None]):
            yield f"Without gpus, {names} is taken from its name to have a GPU."
        if device := self._chosen.job.env_device:
            yield (
                f"The simulator is assumed to run on the same kind of device as in the sweep "
                f"({device}). To plan for another, sweep with that --env-device."
            )
        yield "The hours leave out start-up and evaluation."
        yield f"If two options are within {SAME - 1:.0%} in speed, the cheaper one is preferred."
        yield self._model.contention_caveat()

    def _choice(self) -> Iterator[str]:
        goal, best, priced = self._goal, self._options[0], bool(self._planner.machines)
        deadline = f"the deadline of {goal.deadline or 0:,g} hour{'s' * (goal.deadline != 1)}"
        budget = money(goal.max_cost or 0, self._sign)
        if best.meets_goal:
            title = "The cheapest" if priced else "The fewest cores" if goal.deadline else "Fastest"
            if goal.deadline:
                title += f" that meet{'s' * priced} {deadline}"
            elif goal.max_cost is not None:
                title = f"The fastest within {budget}"
            yield f"{title}: {self._described(best)}."
            yield from self._alternatives()
        elif not self._planner.in_time(self._fastest):
            fastest = self._planner.option(self._fastest)
            yield f"Nothing meets {deadline}. The fastest is {self._described(fastest)}."
            yield from self._obstacles()
        elif goal.deadline:
            on_time = [each for each in self._planner.weighed if self._planner.in_time(each)]
            least = self._planner.option(min(on_time, key=self._planner.cost))
            yield (
                f"Nothing meets {deadline} within {budget}. "
                f"The cheapest that is on time: {self._described(least)}."
            )
        if not best.meets_goal and goal.max_cost is not None:
            within = best.cost is not None and best.cost <= goal.max_cost
            title = "The fastest within {}" if within else "Nothing is within {}. The cheapest"
            yield f"{title.format(budget)}: {self._described(best)}."

    def _alternatives(self) -> Iterator[str]:
        goal, planner, best = self._goal, self._planner, self._options[0]
        meeting = [each for each in planner.frontier(planner.weighed) if planner.meets_goal(each)]
        if goal.deadline and best.hours_high > goal.deadline:
            options = map(planner.option, meeting)
            safe = next((each for each in options if each.hours_high <= goal.deadline), None)
            text = "At the slow end of its interval, that option would be late"
            if safe:
                yield f"{text}. To be safe: {self._brief(safe)}."
            else:
                yield f"{text}, as would every other option."
        if goal.deadline and goal.max_cost is not None and len(meeting) > 1:
            fastest = self._brief(planner.option(meeting[-1]))
            yield f"The fastest within {money(goal.max_cost, self._sign)}: {fastest}."

    def _obstacles(self) -> Iterator[str]:
        """Yield the rate that the deadline needs, and a remedy for each limit that prevents it."""
        assert self._goal.deadline
        needed, fastest = self._goal.samples / self._goal.deadline / 3600, self._fastest
        ceilings, sizing = fastest.projection.ceilings, fastest.job
        # More actors would raise the inference server's ceiling, unless it is the limit already.
        fixed = [n for n in LIMITS if n not in ("cpu", "inference")]
        short = [n for n in fixed if ceilings.get(n, needed) < needed]
        if ceilings["actors"] / fastest.actors * sizing.most_actors < needed:
            short.append("policy_lag")
        yield f"Meeting the deadline would take {figure(needed)} samples/s."
        for limit in dict.fromkeys([fastest.limit, *short]):
            yield self._remedy(limit, needed / ceilings.get(limit, needed))

    def _remedy(self, limit: Limit, factor: float) -> str:
        s, sizing = self._settings, self._fastest.job
        values, by = dict(s), times(max(factor, 1))
        work = "--epochs" if sizing.outstanding_limit else "--samples-per-insert"
        return {
            "policy_lag": (
                f"--max-policy-lag {values['max_policy_lag']} with --batch-size {s.batch_size} "
                f"allows at most {sizing.most_actors:,.0f} such actors, and bounds the samples "
                "in flight. Raise either, and sweep again; both change what is learned."
            ),
            "learner": f"The learner would have to be {by} as fast, or do less: see {work}.",
            "learner_cores": "The learner's machine needs more cores.",
            "inference": f"The inference server would have to be {by} as fast. Use a faster device "
            "or a smaller network, or send it fewer requests with more --envs-per-actor.",
            "replay": f"The replay's coordinator would have to carry {by} as much. It carries more "
            "in larger rollouts: raise --envs-per-actor or --rollout-length.",
            "shards": f"Each replay shard would have to carry {by} as much: use larger batches.",
            "network": f"The network into the replay would have to carry {by} as much. Use more "
            "bandwidth, or smaller observations.",
            "shared": f"What the envs share, such as a server, would have to be {by} as fast.",
            "memory": "The machines' memory allows no more actors.",
            "cpu": "The machines on offer have no more cores: list workers, or raise max_count.",
            "reach": f"A plan goes no further than {FARTHEST} times the actors measured. Sweep "
            "with more, or with more --envs-per-actor.",
        }[limit]

    def _resizing(self) -> Iterator[str]:
        """Yield the envs and shards of the chosen option, where they are not those measured."""
        best, envs = self._options[0], self._model.largest.envs_per_actor
        if best.envs_per_actor != envs:
            yield (
                f"Each actor has {counted(best.envs_per_actor or 0, 'env')}, and not the {envs:,} "
                "that were measured, so that more actors fit within the lag bound."
            )
        if best.replay_shards != self._model.inputs.sizing.shards:
            yield f"The replay has {best.replay_shards} shards, because fewer would be the limit."

    def _learner_threads(self) -> Iterator[str]:
        """Yield what to measure, if the learner is the limit and has cores that it does not use."""
        kind, threads = self._fastest.fleet.learner, self._fastest.job.learner_threads
        is_known = kind.learner_speed or kind.has_gpu or kind.cores < 2 * threads
        if self._fastest.limit == "learner" and not is_known:
            where = kind.name if self._planner.machines else "a larger machine"
            yield (
                f"The learner is rated at the {counted(threads, 'thread')} that it had in the "
                f"sweep. Run `rollbench probe` on {where} to measure what more threads gain."
            )

    def _gpu(self) -> Iterator[str]:
        """Yield whether a GPU or another faster learner machine is worth its price."""
        planner = self._planner
        learners = planner.machines.learner if planner.machines else []
        unknown = [kind for kind in learners if kind.has_gpu and not kind.learner_speed]
        if names := _names(unknown):
            yield (
                f"Whether a GPU pays is unknown for {names}: without learner_speed it is given no "
                "speed-up. Run `rollbench probe` on that machine to measure it."
            )
        known = [each for each in planner.weighed if each.fleet.learner not in unknown]
        fast = [each for each in known if _accelerated(each.fleet.learner)]
        plain = [each for each in known if not _accelerated(each.fleet.learner)]
        if not (fast and plain):
            return
        with_it, without = planner.ranked(fast)[0], planner.ranked(plain)[0]
        what = "GPU" if with_it.fleet.learner.has_gpu else "faster learner"
        if _accelerated(planner.ranked(known)[0].fleet.learner):
            verdict = "pays" if planner.meets_goal(with_it) else "comes closest"
            yield f"The {what} {verdict}. The best option without one: {self._with_limit(without)}."
        else:
            yield f"A {what} does not pay. The best option with one: {self._with_limit(with_it)}."

    def _inference(self) -> Iterator[str]:
        """Yield where the chosen option runs inference, and what the other way would give."""
        chosen, measured = self._chosen, self._model.inputs.sizing.inference
        ways = self._planner.chooser.each_way(chosen.fleet)
        other = next((each for each in ways if each.job.inference != chosen.job.inference), None)
        if other is None and measured == "actor":
            return
        text = f"The chosen option runs inference {_where(chosen)}"
        if other is None:
            yield f"{text}."
            return
        yield (
            f"{text}, for {figure(chosen.rate)} samples/s. With inference {_where(other)}, the "
            f"same machines would give {figure(other.rate)}."
        )
        if chosen.job.inference != measured:
            yield (
                "The sweep did not run inference that way, so that rate rests on the probe. "
                "Sweep this plan's train.yaml on those machines before a long run."
            )

    def _gpu_for_inference(self) -> Iterator[str]:
        """Yield the GPU machines whose inference was not probed, if faster inference would help."""
        machines, chosen = self._planner.machines, self._chosen
        server = self._model.costs(chosen.actors).server
        if machines is None or (server and server.on_gpu):
            return
        unknown = [k for k in machines.learner if k.has_gpu and k.inference_call_seconds is None]
        best = self._model.with_free_inference(chosen.actors, chosen.hardware)
        if unknown and best >= (1 + TOLERANCE) * chosen.rate:
            yield (
                f"Whether a GPU for inference pays is unknown for {_names(unknown)}: without "
                "inference_call_seconds it is given no speed-up. Free inference would make the "
                f"chosen option {times(best / chosen.rate)} as fast. Run `rollbench probe` on that "
                "machine to measure it."
            )

    def _ceiling(self) -> Iterator[str]:
        """Yield the size at which more machines or cores stop helping."""
        fastest, more = self._fastest, "machines" if self._planner.machines else "cores"
        if fastest.limit == "reach":
            yield (
                f"More {more} may still help past {self._with_limit(fastest)}, which is {FARTHEST} "
                "times the actors measured."
            )
        elif fastest.limit not in ("cpu", "memory"):
            yield f"More {more} stop helping at {self._with_limit(fastest)}."

    def _extrapolation(self) -> Iterator[str]:
        """Yield how far the plan goes beyond what was measured, and how well its model predicts."""
        best, model = self._options[0], self._model
        basis = f"{configuration(model.largest)}, at {figure(median(model.largest))} samples/s"
        yield f"The plan is based on {basis}."
        most, cores = model.largest.actors, model.measured_on.cores.count
        text = (
            f"The chosen option has {times(best.actors / most)} the {counted(most, 'actor')} that "
            f"{'was' if most == 1 else 'were'} measured, on {times(best.cores / cores)} the cores."
        )
        if check := model.backtest:
            error = check.forecast / check.measured - 1
            yield (
                f"{text} As a check, the model predicted the largest point from the smaller ones, "
                f"with an error of {error:+.0%}."
            )
        else:
            yield f"{text} With so few actor counts measured, the model is unchecked."

    def _described(self, option: PlanOption) -> str:
        return described(option, self._sign)

    def _brief(self, option: PlanOption) -> str:
        cost = "" if option.cost is None else f" for {money(option.cost, self._sign)}"
        return f"{fleet_name(option)}, in {figure(option.hours)} hours{cost}"

    def _with_limit(self, each: FleetForecast) -> str:
        limit = "" if each.limit == "reach" else f", limited by {LIMITS[each.limit]}"
        return self._brief(self._planner.option(each)) + limit


def _where(each: FleetForecast) -> str:
    if each.job.inference == "actor":
        return "in the actors"
    name, threads = each.fleet.learner.name, counted(each.job.inference_threads, "thread")
    if each.fleet.learner.has_gpu:
        return f"centrally on the GPU of {name}"
    return f"centrally on {threads}{' of each worker' if each.fleet.worker else ''}"


def _accelerated(kind: MachineKind) -> bool:
    return kind.has_gpu or (kind.learner_speed or 0) > _FASTER_LEARNER * kind.core_speed


def _names(kinds: list[MachineKind]) -> str:
    return joined(list(dict.fromkeys(kind.name for kind in kinds)))
