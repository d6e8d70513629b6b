"""The workers of a Dask cluster, in place of this machine's."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from ..errors import GazeError
from .workers import Workers, prepare_process


@contextmanager
def cluster_workers(address: str, count: int | None = None) -> Iterator[Workers]:
    """`count` is how many threads to keep busy, for a cluster that is still growing."""
    try:
        import distributed
    except ImportError:
        raise GazeError("--scheduler needs Dask. Run `pip install distributed`.") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GazeError(f"No Dask scheduler answers at {address}: {error}") from None
    lost = (distributed.KilledWorker, CancelledError)
    with client:
        client.wait_for_workers(1)
        client.run(prepare_process)
        try:
            yield Workers(count or sum(client.nthreads().values()), client.get_executor(pure=False))
        except lost as error:
            raise GazeError(
                f"The cluster lost a task ({error}). Run the same line again."
            ) from None
