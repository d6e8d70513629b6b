"""Compiling a few memory-bound functions, which gives a CPU most of what compiling can.

Each compiles once for all shapes, in seconds. The whole step would take minutes.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps

import torch

_VARIANTS = 64
_fusing = ContextVar("fusing", default=False)
failures: list[str] = []
"""Why each function that could not be compiled runs eagerly."""


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    token = _fusing.set(enabled)
    try:
        yield
    finally:
        _fusing.reset(token)


def compiled[**Arguments, Result](
    function: Callable[Arguments, Result], dynamic: bool
) -> Callable[Arguments, Result]:
    """Compile a function as one graph. If that fails, say so and run it as it is written."""
    import torch._functorch.config as autograd_config

    fast = torch.compile(function, dynamic=dynamic, fullgraph=True)
    fast = torch._dynamo.config.patch(recompile_limit=_VARIANTS)(fast)
    # The gradient would otherwise be compiled inside backward(), where nothing can stand in for it.
    fast = autograd_config.patch(force_non_lazy_backward_lowering=True)(fast)
    has_failed = False

    def call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        nonlocal has_failed
        if has_failed:
            return function(*args, **options)
        try:
            return fast(*args, **options)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Compilers, linkers and loaders each have their own.
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        result, has_failed = function(*args, **options), True  # Its own errors are raised here.
        if cause not in failures:
            print(f"Compiling failed, so that part runs eagerly ({cause}).", file=sys.stderr)
        failures.append(cause)
        return result

    return call


def fusable[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Runs compiled inside `fusing(True)`, and as written elsewhere."""
    fused = cache(lambda: compiled(function, dynamic=True))

    @wraps(function)
    def call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling() or not _fusing.get():
            return function(*args, **options)
        return fused()(*args, **options)

    return call
