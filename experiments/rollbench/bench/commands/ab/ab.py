"""Runs `ab`: finds the changed files, times both versions, and checks that the changes ran."""

import time
from pathlib import Path
from typing import Any

from rollbench.analysis.compare import paired
from rollbench.analysis.compare.comparison import check_threshold
from rollbench.bench.commands.ab import diff, workloads
from rollbench.bench.commands.ab.evidence import EvidenceGatherer
from rollbench.bench.commands.ab.launches import Launches
from rollbench.bench.commands.ab.remote import SideFailed
from rollbench.bench.commands.ab.side import Prepared, Workload
from rollbench.bench.commands.ab.sides import Sides, started
from rollbench.bench.harness import paths
from rollbench.bench.harness.recording import Folder, Recording
from rollbench.config.ab_settings import AbSettings, Scope
from rollbench.config.secret_settings import remember_secrets
from rollbench.config.settings import Settings
from rollbench.core.errors import BadInput
from rollbench.results.ab import AbResult, ScopeVerdict
from rollbench.results.figures import counted

# The check that the changed code ran may take this fraction of the budget, as extra time.
_CHECK_SHARE = 0.5
_CHECK_SLICE_SECONDS = 0.2


def ab(
    env: str,
    *,
    base: str,
    new: str = ".",
    threshold: float = 0.05,
    out: Folder = None,
    **settings: Any,
) -> AbResult:
    """Compare the speed of two versions of the user's code, each a git reference or a folder.

    `settings` may hold `scope`, `budget`, and the settings of a single sweep point. If the `new`
    version raises an error, the result's `change` is "failed". If the `base` version does, this
    function raises `BadInput`.
    """
    check_threshold(threshold)
    given = {name: value for name, value in settings.items() if value is not None}
    own = AbSettings.parse({name: given.pop(name, None) for name in AbSettings.model_fields})
    one_process = {"actors": 1, "backend": "serial", "baseline": False}
    parsed = Settings.parse({"env": env, **given, **one_process})
    remember_secrets(dict(parsed))
    parsed.require_one_point("ab")
    recording = Recording(out)
    with started(str(base), str(new)) as sides:
        try:
            return _Ab(sides, parsed, own, set(given)).run(threshold, recording)
        except SideFailed as error:
            raise BadInput(str(error)) from None


class _Ab:
    """One run of `ab`, from the first look at the env to the verdict.

    `given` names the settings that the user gave explicitly, which `ab` must not scale down.
    """

    def __init__(self, sides: Sides, settings: Settings, own: AbSettings, given: set[str]) -> None:
        self._sides, self._settings, self._own = sides, settings, own
        self._smaller_batches = workloads.smaller_batches(settings, given)
        self._began = time.monotonic()
        self._sandboxes = [side.sandbox for side in sides.both]
        self._changes = diff.changed_files(*(each.checkout for each in self._sandboxes))

    def run(self, threshold: float, recording: Recording) -> AbResult:
        base, new = self._sides.both
        first_looks = EvidenceGatherer(self._sandboxes, self._changes)
        for side in self._sides.both:
            # Let the processes start before watching begins. They will be timed, and the watcher
            # would slow them down.
            side.drain()
        with first_looks.watching(lines=False):
            prepared = self._sides.prepare(base, self._settings)
        prepared.header["machine"].commit = new.version.commit
        self._result = result = AbResult(
            base=base.version,
            new=new.version,
            scope="env" if self._own.scope == "auto" else self._own.scope,
            threshold=threshold,
            budget=self._own.budget,
            **prepared.header,
        )
        result.config |= self._settings.model_dump(mode="json", include=set(paths.PATH_SETTINGS))
        env_files = first_looks.evidence().used
        with recording.keeping(result):
            try:
                with first_looks.watching(lines=False):
                    also_prepared = self._sides.prepare(new, self._settings)
                result.user_code = also_prepared.header["user_code"]
                result.warnings = [
                    *dict.fromkeys(result.warnings + also_prepared.header["warnings"])
                ]
                env_files |= first_looks.evidence().used
                self._compare(self._scopes(env_files, prepared, also_prepared))
            except SideFailed as error:
                if error.side is base:
                    raise
                result.change, result.new.error = "failed", error.cause
        return result

    def _scopes(self, env_files: set[str], *prepared: Prepared) -> list[Scope]:
        """Drop the changed files that cannot affect speed, and choose the scopes to measure."""
        loaded = {Path(file) for each in prepared for file in each.learner_files}
        learner_files = {
            change.name
            for change in self._changes
            if any(loaded.intersection(each.own_paths(change.name)) for each in self._sandboxes)
        }
        self._changes = diff.relevant(self._changes, env_files | learner_files)
        self._result.changed_files = names = [change.name for change in self._changes]
        if self._own.scope != "auto":
            return [self._own.scope]
        return workloads.scopes_for(names, self._settings, env_files, learner_files)

    def _compare(self, scopes: list[Scope]) -> None:
        result, sides = self._result, self._sides
        sides.progress.announce(f"{counted(len(self._changes), 'file')} changed. Warming up")
        (envs,) = result.config["envs_per_actor"]
        acting_envs, result.paced = workloads.survey(sides, self._settings, result.config)
        result.startup_seconds = time.monotonic() - self._began
        for number, scope in enumerate(scopes):
            if number:
                self._begin_another_scope()
            sides.progress.announce(f"Measuring the {scope} scope")
            budget = (result.budget - result.seconds) / (len(scopes) - number)
            if scope == "env":
                workload = Workload(scope, acting_envs)
            else:
                workload = workloads.pipeline_workload(sides, envs, self._smaller_batches, budget)
            self._record(workload)
            launches = Launches(sides, result, workload, budget)
            try:
                launches.measure()
            except BaseException:
                # The verdict so far has not passed the remaining checks.
                result.change = "inconclusive"
                raise
            if result.change == "slower":
                break
        for side in sides.both:
            # A side with a real-time env is still stepping, and only an idle side can close its
            # envs.
            side.drain()
        result.warnings += launches.warnings()
        if paired.has_changed(result):
            launches.profile()
        if not self._changes:
            result.warnings.append("No code differs between the two versions.")
        elif result.change != "slower":
            self._check_changes_ran(workload)
            result.warnings += paired.doubts(result)

    def _begin_another_scope(self) -> None:
        """Store the finished scope's verdict, and clear the result for the next scope."""
        result = self._result
        verdict = result.model_dump(include=set(ScopeVerdict.model_fields))
        result.earlier_scopes.append(ScopeVerdict(**verdict))
        result.pairs, result.change = [], "inconclusive"
        result.ratio = result.low = result.high = result.p_value = None

    def _record(self, workload: Workload) -> None:
        """Record in the result the settings that `ab` actually runs, which may be scaled down."""
        result = self._result
        result.scope, result.config["envs_per_actor"] = workload.scope, [workload.envs]
        before, after = (
            self._settings.overridden(each).model_dump(mode="json")
            for each in ({}, workload.learning)
        )
        result.config |= {name: value for name, value in after.items() if value != before[name]}

    def _check_changes_ran(self, workload: Workload) -> None:
        """Check with a line tracer that the workload runs the changed code; update the verdict."""
        result = self._result
        self._sides.progress.announce("Checking that the changes were run")
        result.change = "inconclusive"  # This verdict remains if the check is interrupted.
        result.unexercised = {change.name: [] for change in self._changes}
        observer = EvidenceGatherer(self._sandboxes, self._changes)
        try:
            with observer.watching(lines=True, resets_count=paired.episodes_ended(result) > 0):
                self._repeat_steps(workload, observer)
        except SideFailed as error:  # The same steps worked without the tracer, so only warn.
            result.warnings.append(f"Could not check whether the changed code ran: {error.reason}")
        paired.conclude(result)

    def _repeat_steps(self, workload: Workload, observer: EvidenceGatherer) -> None:
        """Repeat the timed steps in new, traced processes until every change has run."""
        result, sides = self._result, self._sides
        sides.restart()
        sides.open(workload)
        end, steps = time.monotonic() + _CHECK_SHARE * result.budget, result.longest_launch
        while True:
            efforts = sides.call("run_until", time.monotonic() + _CHECK_SLICE_SECONDS, steps)
            steps -= min(each.steps for each in efforts)
            evidence = observer.evidence([side.pid for side in sides.both])
            result.unexercised = evidence.unexercised(self._changes)
            if any(change.is_python for change in self._changes):
                result.unwatched = sorted(evidence.unwatched)
            if not result.unexercised or steps <= 0 or time.monotonic() > end:
                return
