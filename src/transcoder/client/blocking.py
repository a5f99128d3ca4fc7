"""Makes the synchronous client's methods from the asynchronous ones.

Every call is written once, as a coroutine that awaits nothing but its transport. The blocking
transport does its work in place and never suspends, so there a coroutine runs to its end in one
step. That needs no event loop and no thread: callbacks and Ctrl-C stay in the caller's thread.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Blocking:
    """Each public coroutine or asynchronous generator that a subclass inherits is made plain."""

    def __init_subclass__(cls) -> None:
        if Blocking not in cls.__bases__:
            return  # A user's subclass of `Client` keeps its own coroutines.
        for name, method in inspect.getmembers(cls):
            if inspect.iscoroutinefunction(method) and not name.startswith("_"):
                setattr(cls, name, _wrapped(method))
            elif inspect.isasyncgenfunction(method) and not name.startswith("_"):
                setattr(cls, name, _wrapped_generator(method))


class _Call(Protocol[P, T_co]):
    @overload
    def __get__(self, client: None, owner: type, /) -> Callable[Concatenate[Any, P], Any]: ...
    @overload
    def __get__(self, client: Blocking, owner: type, /) -> Callable[P, T_co]: ...
    @overload
    def __get__(self, client: Any, owner: type, /) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


class _Iteration(Protocol[P, T_co]):
    @overload
    def __get__(self, client: None, owner: type, /) -> Callable[Concatenate[Any, P], Any]: ...
    @overload
    def __get__(self, client: Blocking, owner: type, /) -> Callable[P, Generator[T_co]]: ...
    @overload
    def __get__(self, client: Any, owner: type, /) -> Callable[P, AsyncGenerator[T_co]]: ...


def call(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> _Call[P, T]:
    """Tells type checkers that the method is awaited, except on a `Blocking` client."""
    return cast(_Call[P, T], method)


def iteration(method: Callable[Concatenate[Any, P], AsyncGenerator[T]]) -> _Iteration[P, T]:
    """Tells type checkers that the method takes `async for`, except on a `Blocking` client."""
    return cast(_Iteration[P, T], method)


def run(step: Callable[[], Coroutine[Any, Any, T]]) -> T:
    # An event loop that runs in this thread, as in a notebook, would adopt our asynchronous
    # generators through these hooks, and close them when it ends.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        step().send(None)
    except StopIteration as returned:
        return cast(T, returned.value)
    finally:
        sys.set_asyncgen_hooks(*hooks)
    raise RuntimeError("A call of the synchronous client awaited something besides its transport.")


def iterate(items: AsyncGenerator[T]) -> Generator[T]:
    try:
        while True:
            yield run(items.__anext__)
    except StopAsyncIteration:
        return
    finally:
        run(items.aclose)


def _wrapped(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(method)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> T:
        return run(lambda: method(*args, **kwargs))

    return blocking


def _wrapped_generator(method: Callable[P, AsyncGenerator[T]]) -> Callable[P, Generator[T]]:
    @wraps(method)
    def blocking(*args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        return iterate(method(*args, **kwargs))

    return blocking
