"""The task that a config names."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from metareason_rl.config.schema import ENVIRONMENTS, Config
from metareason_rl.data import user_generators
from metareason_rl.figures.figure import Figure
from metareason_rl.launch.extras import how_to_install, installed
from metareason_rl.task import Task
from rollouts.errors import UserError, describe
from rollouts.plugins import load_function


def load_task(config: Config) -> Task:
    task, name = _environments_task(config), config.data.generator
    return replace(task, generate=user_generators.loaded(name)) if ":" in name else task


def _environments_task(config: Config) -> Task:
    name = config.environment
    if ":" in name:
        return replace(task := _users_task(config), environment=_UsersEnvironment(config, task.environment))
    if name not in ENVIRONMENTS:
        raise UserError(f"environment: there is no {name!r}; give {', '.join(ENVIRONMENTS)}, or file.py:function")
    if config.options:
        raise UserError(f"options: these are for an environment of your own; the settings of {name} are under {name}")
    if name == "geometry":
        from metareason_rl.geometry.task import task as geometry

        return geometry(config)
    if not installed("pybullet"):
        raise UserError(f"environment: avr needs its simulator, PyBullet. {how_to_install('avr')}")
    from metareason_rl.avr.task import task as avr

    return avr(config)


def _users_task(config: Config) -> Task:
    try:
        task = load_function(config.environment)(config)
    except UserError:
        raise
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"{'.'.join(map(str, ('options', *fault['loc'])))}: {fault['msg']}") from None
    except Exception as error:
        raise UserError(f"environment: {config.environment} raised {describe(error)}") from error
    if not isinstance(task, Task):
        raise UserError(f"environment: {config.environment} must return a metareason_rl.Task")
    return task


class _UsersEnvironment:
    """A user's module has a private name and cannot be sent to a worker, so each process loads it anew."""

    def __init__(self, config: Config, factory: Callable[..., Any] | None = None) -> None:
        self._config, self._factory = config, factory

    def __call__(self, *arguments: Any) -> Any:
        self._factory = self._factory or _users_task(self._config).environment
        return self._factory(*arguments)

    def __reduce__(self) -> tuple[type, tuple[Config]]:
        return _UsersEnvironment, (self._config,)


def figure_after(figure: dict[str, Any], response: str) -> dict[str, Any]:
    """Returns a geometry figure after the calls that a response makes to the built-in tools."""
    from metareason_rl.geometry.construction_match import after_calls, calls_in

    return after_calls(Figure.from_json(figure), calls_in(response)).to_json()


def check_tools_are_optional(config: Config, task: Task, key: str) -> None:
    """Refuses to turn off the tools of an environment that cannot do without. `key` names what asked for it."""
    if task.preparation.tools is None:
        raise UserError(f"{key}: the environment {config.environment} has no tools to turn off")
