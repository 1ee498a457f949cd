"""How commands take flags: in groups, and with a typed flag beating a variable."""

import functools
import inspect
from collections.abc import Callable, Iterable
from inspect import Parameter
from typing import Any

import typer

Command = Callable[..., None]


def taking(parameters: Iterable[Parameter], wrapper: Command, command: Command) -> Command:
    """`wrapper`, which typer will see with the command's name and help, and these parameters."""
    signature = inspect.Signature(list(parameters))
    functools.update_wrapper(wrapper, command, ("__name__", "__doc__"))
    vars(wrapper)["__signature__"] = signature
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return wrapper


def ungrouped(command: Command) -> Command:
    """A parameter whose type is a NamedTuple, such as Storage, becomes one flag for each field."""
    own = inspect.signature(command).parameters
    groups = {name: one.annotation for name, one in own.items() if hasattr(one.annotation, "_fields")}

    def gathering(**values: Any) -> None:
        gathered = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
        command(**values, **gathered)

    def spread(parameter: Parameter) -> Iterable[Parameter]:
        if parameter.name not in groups:
            return [parameter]
        return [one.replace(kind=parameter.kind) for one in inspect.signature(parameter.annotation).parameters.values()]

    return taking((flag for parameter in own.values() for flag in spread(parameter)), gathering, command)


def typed(invocation: typer.Context, name: str) -> bool:
    source = invocation.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def yields_to(*rivals: str) -> Callable[..., Any]:
    """An option's callback. One variable serves many commands, so it gives way to a typed rival it cannot go with."""

    def callback(invocation: typer.Context, option: typer.CallbackParam, value: Any) -> Any:
        gives_way = not typed(invocation, option.name or "") and any(typed(invocation, rival) for rival in rivals)
        return option.default if gives_way else value

    return callback
