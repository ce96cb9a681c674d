"""Which code a client may name. Naming one runs it, so nothing here imports it."""

import difflib
import json
import re
import symtable
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rollbench.bench.harness.paths import PATH_SETTINGS, is_random
from rollbench.config.secret_settings import arguments_of
from rollbench.config.settings import Settings
from rollbench.config.vary import axis
from rollbench.core.errors import BadInput
from rollbench.core.secrets.variables import placeholders, references
from rollbench.core.user_code.calls import parse_call
from rollbench.core.user_code.loading import names_a_file
from rollbench.results.checkpoints import CHECKPOINT
from rollbench.results.policy_file import POLICY


class NotAllowed(BadInput):
    """The request may be sound, but the operator has not allowed it."""


@dataclass(frozen=True)
class AllowList:
    names: frozenset[str]  # matched exactly
    folder: Path | None = None
    text_arguments: frozenset[str] = frozenset()
    wrappers: frozenset[str] = frozenset()  # matched exactly, without their arguments

    def admit(self, settings: Settings) -> Settings:
        """`settings`, with its files' full paths filled in. Raises `NotAllowed`."""
        if settings.vary:
            return self._admit_variants(settings)
        _check_values_are_given(settings)
        env = settings.env if settings.env in self.names else self._in_folder(settings.env)
        self._check_arguments([*settings.env_kwargs.items(), *settings.algo_kwargs.items()])
        paths = {
            "env": env,
            "wrapper": tuple(map(self._wrapper, settings.wrapper)),
            "network": settings.network and self._in_folder(settings.network, "network"),
            "checkpoint": settings.checkpoint and self._saved(settings.checkpoint, CHECKPOINT),
        }
        if settings.opponent and not is_random(settings.opponent):
            paths["opponent"] = self._saved(settings.opponent, POLICY)
        if names_a_file(settings.algo):
            paths["algo"] = self._in_folder(settings.algo, "algorithm")
        return settings.model_copy(update=paths)

    def _admit_variants(self, settings: Settings) -> Settings:
        admitted = [self.admit(each) for _, each in settings.variants()]
        paths, axes = {name: getattr(admitted[0], name) for name in PATH_SETTINGS}, []
        for spec in settings.vary:
            if (name := axis(spec)[0]) in paths:
                values = dict.fromkeys(getattr(each, name) for each in admitted)
                spec = f"{name}={json.dumps(list(values), ensure_ascii=False)}"
            axes.append(spec)
        return settings.model_copy(update=paths | {"vary": tuple(axes)})

    def _check_arguments(self, arguments: Iterable[tuple[str, object]]) -> None:
        for name, value in arguments:
            # Text can name a module, a file or a command: MuJoCo's xml_file, a wrapper's env_id.
            if _holds_text(value) and name not in self.text_arguments:
                raise NotAllowed(
                    f"the argument {name!r:.80} holds text, which could name code or a file. "
                    "This service takes numbers, booleans and lists of them, unless its operator "
                    "allows the argument (serve --allow-text-arg)."
                )

    def _wrapper(self, spec: str) -> str:
        call = parse_call(spec)
        if call.target not in self.wrappers:
            target = self._in_folder(call.target, "wrapper")
        elif names_a_file(call.target):  # the run may start in another folder
            target = str(Path(call.target).expanduser().absolute())
        else:
            target = call.target
        if _holds_text(call.args):
            raise NotAllowed(f"give the text arguments of {call.target!r:.200} by name")
        self._check_arguments(call.kwargs.items())
        return target + spec.removeprefix(call.target)

    def _saved(self, path: str, name: str) -> str:
        """A training run's file, which `path` names or whose folder it names."""
        for each in (Path(path), Path(path, name)):
            if self.folder and (file := _inside(self.folder, self.folder / each, ".npz")):
                return str(file)
        raise NotAllowed(
            f"there is no {Path(name).stem} {path!r:.200} in this service's env folder"
        )

    def _in_folder(self, env: str, what: str = "env") -> str:
        where, _, name = env.rpartition(":")
        if not where.endswith(".py") or self.folder is None:
            if what == "wrapper":
                advice = "Its operator can allow it, with serve --allow-wrapper or --env-dir."
            elif what != "env":
                advice = "It must be file.py:name, in the folder given to serve --env-dir."
            elif near := difflib.get_close_matches(env[:200], self.names, n=1, cutoff=0.8):
                advice = f"Did you mean {near[0]}?"
            else:
                advice = "Its operator can allow it, with serve --allow-env or --env-dir."
            raise NotAllowed(f"this service does not allow the {what} {env!r:.200}. {advice}")
        file = _inside(self.folder, self.folder / where) or _inside(self.folder, Path(where))
        if file is None:  # one answer for outside and missing, so that it reveals no other path
            raise NotAllowed(f"there is no file {where!r:.200} in this service's env folder")
        if name.startswith("_") or not _defines(file, name):
            raise NotAllowed(f"{file.name} itself defines no public {name!r:.80}")
        return f"{file}:{name}"


def _check_values_are_given(settings: Settings) -> None:
    arguments = arguments_of(dict(settings))
    if name := next(references(arguments), None):
        raise NotAllowed(
            f"this service does not read its environment for a client, so it refuses "
            f"${{{name:.80}}}. Send the value itself, which is hidden if its name marks a secret."
        )
    if names := placeholders(arguments):
        raise BadInput(
            f"the value of {', '.join(names):.200} is hidden. A service keeps a secret only in its "
            "memory, and forgets it at a restart. Submit the run again with the value itself."
        )


def registered_ids() -> frozenset[str]:
    import gymnasium

    from rollbench.actors.envs import synthetic

    synthetic.register()
    return frozenset(gymnasium.registry)


def _inside(folder: Path, path: Path, suffix: str = ".py") -> Path | None:
    try:
        file = path.resolve()
        inside = file.is_relative_to(folder.resolve())
        return file if inside and file.suffix == suffix and file.is_file() else None
    except (OSError, ValueError, RuntimeError):  # too long, a NUL, a loop of links
        return None


def _defines(file: Path, name: str) -> bool:
    """What a file merely imports does not count: `system` or `make` could be among it."""
    try:
        source = file.read_text(encoding="utf-8-sig", errors="replace")
        table = symtable.symtable(source, file.name, "exec")
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot read {file.name}: {reason}") from None
    if name not in table.get_identifiers():
        return False
    symbol = table.lookup(name)
    return symbol.is_assigned() and not symbol.is_imported()


def _holds_text(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_text, value))
    if isinstance(value, str):
        return not re.fullmatch(r"\{index(\+\d+)?\}", value)  # which becomes a number
    return not (value is None or isinstance(value, int | float))  # an object's keys are text
