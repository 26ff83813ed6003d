"""How a call becomes a key, and a function a cached one."""

import functools
import inspect
import string
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


class KeyFormatter(string.Formatter):
    def convert_field(self, value: object, conversion: str | None) -> object:
        # Another object will have the same address later, and would get this one's value.
        kind: Any = type(value)
        if kind.__repr__ is object.__repr__ and (
            conversion in ("r", "a") or (kind.__str__ is object.__str__ and kind.__format__ is object.__format__)
        ):
            raise TypeError(
                f"A {kind.__name__} prints as its address, which is no key. Name a field, as in {{user.id}}"
            )
        return super().convert_field(value, conversion)


def key_maker(key: str, function: Function) -> Callable[..., str]:
    """Returns the function that gives the key of a call."""
    signature, formatter = inspect.signature(function), KeyFormatter()
    for _, field, _, _ in formatter.parse(key):
        if field is not None and field.partition(".")[0].partition("[")[0] not in signature.parameters:
            raise ValueError(f"The key {key!r} names {{{field}}}, which is no parameter of {function.__name__}")
    is_of_class = first_parameter(function) == "cls"

    def make(*args: object, **kwargs: object) -> str:
        call = signature.bind(*args, **kwargs)
        # `classmethod` binds the call, but not its `invalidate`.
        if is_of_class and not isinstance(call.arguments["cls"], type):
            raise TypeError(f"{function.__name__} is a class method, so its invalidate needs the class first")
        call.apply_defaults()
        return formatter.vformat(key, (), call.arguments)

    return make


def first_parameter(function: Function) -> str | None:
    return next(iter(inspect.signature(function).parameters), None)


class CachedMethod:
    """Binds `invalidate` to the instance along with the call, which a function would not."""

    def __init__(self, call: Function, invalidate: Function) -> None:
        functools.update_wrapper(self, call)
        self._call = call
        self._invalidate = invalidate

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._call(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        if instance is None:
            return self._call
        bound = functools.partial(self._call, instance)
        vars(bound).update(
            {name: getattr(self._call, name) for name in ("__module__", "__name__", "__qualname__", "__doc__")},
            invalidate=functools.partial(self._invalidate, instance),
        )
        return bound


def dress(call: Function, function: Function, key_of: Function, invalidate_key: Function) -> Any:  # noqa: ANN401
    """Makes `call` look like `function`, and gives it `invalidate`."""

    def invalidate(*args: object, **kwargs: object) -> object:
        return invalidate_key(key_of(*args, **kwargs))

    vars(functools.update_wrapper(call, function))["invalidate"] = invalidate
    return CachedMethod(call, invalidate) if first_parameter(function) == "self" else call
