"""A tool is declared once: its schema, its checks and the signature that the model reads all come from the function."""

import asyncio
import contextvars
import inspect
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Generic, Literal, ParamSpec, TypeVar, get_args, get_type_hints, overload

import msgspec

from wardian.core.failures import Failure, StoreError, UsageError
from wardian.core.messages import ToolSpec
from wardian.core.options import Contract, Effect
from wardian.core.recovery import NO_RETRY, Retry
from wardian.core.transit import in_transit, never_sent
from wardian.core.values import convert, schema_of
from wardian.gate.context import Context

P = ParamSpec("P")
R = TypeVar("R")
Hook = Callable[..., Any]
Resource = str | Callable[..., str]


@dataclass(frozen=True)
class Tool(Generic[P, R]):
    """`plugin` must be enabled for it to run. `camel` gives its parameters the spelling of JavaScript.

    A composite that `writes_within` has its returned errors told to the model, as a write has.
    With a `standing` key, one approval covers the session's later calls under that key, until it reads a new source.
    """

    function: Callable[P, R]
    name: str
    effect: Effect
    approval: bool | Hook = False
    reconcile: Hook | None = None
    compensate: Hook | None = None
    timeout: float | None = None
    retry: Retry = NO_RETRY
    exclusive: Resource | None = None
    shared: Resource | None = None
    plugin: str | None = None
    camel: bool = False
    success_key: bool = False
    returns_errors: bool = False
    writes_within: bool = False
    standing: str | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        hints = _hints(self.function)
        fields: list[Any] = []
        for name, parameter in inspect.signature(self.function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise UsageError(f"The tool {self.name} is called by name, so it cannot take `{parameter}`.")
            if _has_pydantic_field(hints.get(name)) or _has_pydantic_field(parameter.default):
                raise UsageError(
                    f"The tool {self.name} would ignore the rules on `{name}`. Write them like "
                    "Annotated[int, msgspec.Meta(le=5, description=…)], or take a pydantic model."
                )
            if hints.get(name) is not Context:
                default = () if parameter.default is parameter.empty else (parameter.default,)
                fields.append((name, hints.get(name, Any), *default))
        rename: Literal["camel"] | None = "camel" if self.camel else None
        return msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True, rename=rename)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._arguments.__struct_encode_fields__

    @cached_property
    def contract(self) -> Contract:
        try:
            schema = schema_of(self._arguments)
        except TypeError as error:
            raise UsageError(f"A parameter of the tool {self.name} has no JSON form: {error}") from error
        return Contract(self.name, inspect.getdoc(self.function) or "", schema, self.effect)

    @cached_property
    def spec(self) -> ToolSpec:
        """The contract as a built-in tool is listed: without what a model does not need to be told."""
        schema = self.contract.parameters
        properties = {name: _terse(shape) for name, shape in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema["required"]}
        return ToolSpec(self.name, " ".join(self.contract.description.split()), parameters)

    @cached_property
    def signature(self) -> str:
        """How code calls it."""
        written = " ".join((self.function.__doc__ or "").split()) if self.camel else ""
        return written or f"{self.name}({{{', '.join(self.parameters)}}})"

    def bind(self, args: list[Any]) -> dict[str, Any]:
        """From code, built-in functions take their arguments by position, and other tools take one object."""
        names = self.parameters
        if self.camel:
            if any(arg is not None for arg in args[len(names) :]):
                raise Failure(f"Too many arguments: {self.name} takes {', '.join(names) or 'none'}.")
            return {name: arg for name, arg in zip(names, args, strict=False) if arg is not None}
        match args:
            case [] | [None]:
                return {}
            case [dict() as named]:
                return named
        raise Failure(f"{self.name} takes one object: {self.signature}.")

    def error_value(self, message: str) -> dict[str, Any]:
        """What code gets in place of an exception, if the tool `returns_errors`."""
        return {"error": message}

    def shown(self, values: dict[str, Any]) -> Any:
        """The checked arguments, for a person."""
        return {name: value for name, value in values.items() if value is not None}

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(convert(arguments, self._arguments))
        except msgspec.ValidationError as error:
            usage = f"{self.name} takes {', '.join(self.parameters) or 'no arguments'}"
            raise Failure(f"Invalid arguments: {error}. {usage}.") from error

    async def run(self, ctx: Context, values: dict[str, Any], hook: Hook | None = None) -> Any:
        """Call the function, or one of its hooks. Whatever that raises becomes a `Failure`."""
        try:
            return await _call(hook or self.function, ctx, values)
        except (Failure, StoreError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            cut_off = isinstance(error, asyncio.CancelledError)
            if cut_off and (task := asyncio.current_task()) and task.cancelling():
                raise  # Otherwise it comes from some task of the tool's own.
            passing = cut_off or isinstance(error, self.retry.on) or in_transit(error)
            sent = passing and not never_sent(error) and self.effect in ("write", "idempotent")
            raise Failure(
                f"{type(error).__name__}: {error}",
                "transient_dependency" if passing else "unknown",
                effect="unknown" if sent else "none",
            ) from error
        except BaseExceptionGroup as group:  # A TaskGroup has wrapped what sets the call aside.
            stop: Any = group.split(Exception)[1]
            while isinstance(stop, BaseExceptionGroup):
                stop = stop.exceptions[0]
            raise stop from None


def _terse(shape: dict[str, Any]) -> dict[str, Any]:
    options = [option for option in shape.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        shape = options[0] | {key: value for key, value in shape.items() if key != "anyOf"}
    if "enum" in shape:
        shape = {"type": "string"} | shape
    return {key: value for key, value in shape.items() if key != "default" or value}


def _has_pydantic_field(hint: Any) -> bool:
    foreign = type(hint).__module__.startswith(("pydantic.", "annotated_types")) and not isinstance(hint, type)
    return foreign or any(map(_has_pydantic_field, get_args(hint)))


def _hints(function: Hook) -> dict[str, Any]:
    while isinstance(function, partial):
        function = function.func
    try:
        return get_type_hints(function, include_extras=True)
    except NameError as error:
        raise UsageError(
            f"The types of {function.__name__} cannot be read: {error}. Define it at module level."
        ) from error


@lru_cache(4096)
def _wants(function: Hook) -> tuple[list[str], list[str] | None]:
    """The parameters that take the context, and those that take values: None if any will do."""
    parameters, hints = inspect.signature(function).parameters, _hints(function)
    contexts = [name for name in parameters if hints.get(name) is Context]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return contexts, None if takes_any else list(parameters)


def _needs(hook: Hook) -> set[str]:
    """Its parameters that have no default. Types may not be defined yet, so a context is known by its type's name."""
    return {
        name
        for name, parameter in inspect.signature(hook).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and "Context" not in str(parameter.annotation)
    }


async def _call(function: Hook, ctx: Context, values: dict[str, Any]) -> Any:
    contexts, names = _wants(function)
    given = {name: value for name, value in values.items() if names is None or name in names}
    given |= dict.fromkeys(contexts, ctx)
    if inspect.iscoroutinefunction(function):
        return _drained(await function(**given))

    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(_drained(function(**given)))
        except StopIteration as error:  # An asyncio future refuses to carry this one.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    # Not an executor: it joins its threads at exit, so one stuck tool would hold the process for ever.
    ctx.thread = future
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    result = await asyncio.wrap_future(future)
    if isinstance(result, AsyncIterator):
        return [item async for item in result]
    return await result if inspect.isawaitable(result) else result


def _drained(value: Any) -> Any:
    """A generator has done nothing until it is read."""
    return list(value) if isinstance(value, Iterator) else value


def builtin(effect: Effect, name: str | None = None, **traits: Any) -> Callable[[Callable[P, R]], Tool[P, R]]:
    return lambda function: Tool(function, name or function.__name__, effect, camel=True, **traits)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    effect: Literal["read", "idempotent", "write", "composite"] = "write",
    name: str | None = None,
    approval: bool | Hook = False,
    reconcile: Hook | None = None,
    compensate: Hook | None = None,
    timeout: float | None = None,
    retry: Retry = NO_RETRY,
    exclusive: Resource | None = None,
    shared: Resource | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Hook | None = None, /, *, effect: Any = "write", name: str | None = None, **traits: Any) -> Any:
    """Make a function something that the model, and its code, can call.

    `effect` says what is safe when nobody knows whether a call happened: a "read" is done again, an "idempotent" call
    is repeated with the same `Context.idempotency_key`, and a "write" is never repeated. A "composite" has no effect
    of its own: it calls other tools through its `Context`, and is resumed in the middle as a handler is.

    `approval`, `reconcile`, `compensate`, `exclusive` and `shared` may be functions, which get whichever of the
    tool's arguments they name. `compensate` may also name `result`.
    """

    def declare(function: Hook) -> Tool[..., Any]:
        declared = Tool(function, (name or function.__name__).replace(".", "_"), effect, **traits)
        if problem := _misuse(declared, traits):
            raise UsageError(f"The tool {declared.name} {problem}.")
        return declared

    return declare(function) if function else declare


def _misuse(tool: Tool[..., Any], traits: dict[str, Any]) -> str | None:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", tool.name, re.ASCII):
        return "needs a name of up to 64 ASCII letters, digits and underscores; pass name="
    if tool.effect not in ("read", "idempotent", "write", "composite"):
        return f'has effect {tool.effect!r}; choose "read", "idempotent", "write" or "composite"'
    if tool.effect == "composite" and (traits or not inspect.iscoroutinefunction(tool.function)):
        return "is a composite, so it must be `async def`, and its other settings belong on the tools that it calls"
    if tool.effect == "read" and (tool.reconcile or tool.compensate):
        return "is a read, so there is nothing to reconcile or compensate"
    if not isinstance(tool.retry, Retry) or not isinstance(tool.timeout, int | float | None):
        return "takes retry=Retry(attempts=…), and timeout= as a number of seconds"
    for trait, hook in traits.items():
        known = {*inspect.signature(tool.function).parameters, *(["result"] if trait == "compensate" else [])}
        for name in _needs(hook) - known if callable(hook) else ():
            return f"has no argument `{name}` to give to its {trait}= function"
    if tool.effect == "write" and tool.retry.attempts > 1 and not tool.reconcile:
        return 'could write twice if it were retried; give it reconcile=, or effect="idempotent"'
    return None
