"""Giving a run its checkpoint and its cluster, which the parts deep inside it then find for themselves."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from explorer.core.errors import InputError
from explorer.core.progress import Run, relay
from explorer.core.storage import PathLike
from explorer.run import checkpoint as checkpoints
from explorer.run import cluster as clusters

R = TypeVar("R")


def executed(run: Run[R], checkpoint: PathLike | None = None, client: Any = None) -> Run[R]:
    store = None if checkpoint is None else checkpoints.Checkpoint(checkpoint)
    with nullcontext() if client is None else clusters.Cluster(client) as cluster:
        # For one step at a time, as the dashboard's runs take turns on one thread.
        run = relay(run, context=partial(_current, store, cluster))
        if store is None:
            return (yield from run)
        try:
            result = yield from relay(run, store.watch)
        except BaseException:
            # The disk may be full, which must not hide why the run ended.
            with suppress(InputError):
                store.write_if_stale()
            raise
    store.write(result)
    return store.explained(result)


@contextmanager
def _current(store: checkpoints.Checkpoint | None, cluster: clusters.Cluster | None) -> Iterator[None]:
    first, second = checkpoints.CURRENT.set(store), clusters.CURRENT.set(cluster)
    try:
        yield
    finally:
        checkpoints.CURRENT.reset(first)
        clusters.CURRENT.reset(second)
