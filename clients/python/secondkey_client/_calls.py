"""One call of one tool: its action, and the values that the tool gets after any edits."""

import functools
import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ._json import patched, stable_text, to_json
from ._options import GateOptions
from ._values import Action, Json


class Call:
    """A call whose arguments are JSON."""

    def __init__(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        options: GateOptions,
        validate: Callable[[Json], Json] | None = None,
    ) -> None:
        self._given = arguments
        self._validate = validate
        self.options = options
        self.action = Action(tool, to_json(arguments, tool), options.get("destination"))

    def final(self, changes: list[Json]) -> Action:
        """The action about to run. The arguments are read again, in case they were changed during the wait."""
        arguments = patched(to_json(self._given, self.action.tool), changes)
        return Action(self.action.tool, arguments, self.action.destination)

    def values(self, action: Action) -> Json:
        """What the tool and the gate's functions get. A ValueError says that an edit does not fit."""
        return self._validate(action.arguments) if self._validate else action.arguments

    def revive(self, result: Any) -> Any:
        """A recorded result, as the tool would have returned it."""
        return result


class FunctionTool:
    """A gated function's name and parameters."""

    def __init__(self, function: Callable[..., Any], name: str | None, ignore: Collection[str]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator cannot be gated: its body would run after its outcome was reported.")
        self.function = function
        self.name = name or function.__name__
        self.signature = inspect.signature(function)
        names = list(self.signature.parameters)
        if unknown := set(ignore) - set(names):
            raise TypeError(f"ignore= names {sorted(unknown)}, which {self.name} does not take.")
        self.ignored = {*ignore, *({"self", "cls"} & set(names[:1]))}
        self.rest = next((p.name for p in self.signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)

    @functools.cached_property
    def hints(self) -> Json:
        try:
            hints = typing.get_type_hints(self.function)
        except (NameError, TypeError):
            return {}
        variadic = {p.name for p in self.signature.parameters.values() if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        return {name: hint for name, hint in hints.items() if name not in variadic}

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Json:
        """Every parameter by name, defaults included, since the reviewer should see all that will run."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = dict(bound.arguments)
        rest = values.pop(self.rest) if self.rest else {}
        if clashes := values.keys() & rest.keys():
            raise TypeError(f"{self.name} got two arguments named {clashes.pop()!r}.")
        return {**values, **rest}

    def unbind(self, values: Json) -> inspect.BoundArguments:
        rest = dict(values)
        arguments: Json = {}
        for name, parameter in self.signature.parameters.items():
            if name == self.rest:
                arguments[name], rest = rest, {}
            elif name in rest:
                arguments[name] = rest.pop(name)
            elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
                raise ValueError(f"{self.name} needs {name!r}")
        if rest:
            raise ValueError(f"{self.name} takes no {next(iter(rest))!r}")
        bound = self.signature.bind_partial()
        bound.arguments.update(arguments)
        bound.apply_defaults()
        return bound


class FunctionCall(Call):
    """A call of a Python function. An edited value is given the type of the one it replaces."""

    def __init__(self, tool: FunctionTool, values: Json, options: GateOptions) -> None:
        self._tool = tool
        self._values = values
        super().__init__(tool.name, {name: values[name] for name in values if name not in tool.ignored}, options)

    def values(self, action: Action) -> Json:
        values = {name: self._values[name] for name in self._values if name in action.arguments}
        for name, value in action.arguments.items():
            if name in self._tool.ignored:
                raise ValueError(f"{name!r} is not open to review")
            if name not in values or stable_text(value) != stable_text(self.action.arguments[name]):
                values[name] = self._edited(name, value)
        values |= {name: self._values[name] for name in self._tool.ignored}
        self._tool.unbind(values)
        return values

    def _edited(self, name: str, value: Any) -> Any:
        original = self._values.get(name)
        is_plain = original is None or type(original) in (str, int, float, bool, list, dict)
        return _as_type(value, self._tool.hints.get(name, Any if is_plain else type(original)))

    def revive(self, result: Any) -> Any:
        try:
            return _as_type(result, self._tool.hints.get("return", Any))
        except ValueError:
            return result

    def invoke(self, values: Json) -> Any:
        bound = self._tool.unbind(values)
        return self._tool.function(*bound.args, **bound.kwargs)


def _as_type(value: Any, annotation: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except PydanticUserError:
        return value
    except ValidationError as error:
        raise ValueError(f"{value!r}: {error.errors()[0]['msg']}") from error
