"""Compiling a few memory-bound functions, which gives a CPU most of what compiling can.

Each compiles once for all shapes, in seconds. The whole step would take minutes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_VARIANTS = 64
_fusing = ContextVar("fusing", default=False)


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    token = _fusing.set(enabled)
    try:
        yield
    finally:
        _fusing.reset(token)


def compiled(function: Callable[Arguments, Result], dynamic: bool) -> Callable[Arguments, Result]:
    """As one graph, so that a break is an error and not a silent loss of speed."""
    inner = torch.compile(function, dynamic=dynamic, fullgraph=True)
    # Under DistributedDataParallel it would otherwise be cut at each bucket of gradients.
    return torch._dynamo.config.patch(recompile_limit=_VARIANTS, optimize_ddp=False)(inner)


def fusable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs compiled inside `fusing(True)`, and as written elsewhere."""
    fused = cache(lambda: compiled(function, dynamic=True))

    @wraps(function)
    def call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling() or not _fusing.get():
            return function(*args, **options)
        return fused()(*args, **options)

    return call
