"""Spreading pieces of work over the workers of a Dask cluster."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from weakref import WeakSet

from explorer.core.classifier import Classifier
from explorer.core.device import choose_device
from explorer.core.errors import InputError, a_kind
from explorer.core.fingerprint import fingerprint, unseen_in
from explorer.core.pipeline import private_copy
from explorer.core.progress import Progress, Run, outcome

Work = Callable[[Classifier, Any], Run[Any]]
"""From a model and one piece to a run. It must be picklable, and a piece says if it `is_reachable` on a worker."""

_SECONDS_BETWEEN_LOOKS, _PIECES_FOR_A_THREAD = 0.2, 8

CURRENT: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


class Cluster(ExitStack):
    """From a Dask client or a scheduler's address. Leaving it as a context cancels the work that is left."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError('A cluster needs Dask: pip install "dask[distributed]"') from error
        if isinstance(client, str):
            try:
                client = Client(client, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {client}: {error}") from error
            self.callback(client.close)
        elif not isinstance(client, Client):
            raise InputError(f"client must be a Dask client or a scheduler's address, not {a_kind(client)}.")
        if not client.nthreads():
            warnings.warn("The cluster has no workers yet. The run waits for some.", stacklevel=2)
        self._client, self._futures = client, WeakSet[Any]()
        self.callback(lambda: client.cancel(list(self._futures)))

    def start(self, work: Work, model: Classifier, pieces: Iterable[Any]) -> Iterator[Run[Any]]:
        """For each `work(model, piece)`, a run that waits for its outcome.

        Only a few pieces for each of the workers' threads are under way, so that outcomes do not pile up there.
        """
        import cloudpickle

        # A worker may have no GPU, or another one.
        portable = private_copy(model).cpu()
        try:
            packed = cloudpickle.dumps((work, portable, _identities(work, portable)))
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            raise InputError(f"The model or attack cannot be pickled, and so not sent to a worker: {error}") from error
        # As a task, and not as scattered data, which the scheduler could not make again after losing a worker.
        shared = self._submit(bytes, packed)
        ahead, most = deque[Run[Any]](), _PIECES_FOR_A_THREAD * max(2, sum(self._client.nthreads().values()))
        for place, piece in enumerate(pieces):
            ahead.append(_awaited(self._submit(_on_a_worker, shared, piece, priority=-place), work(model, piece)))
            if len(ahead) >= most:
                yield ahead.popleft()
        yield from ahead

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(function, *arguments, pure=False, **options)
        self._futures.add(future)
        return future


def _awaited(future: Any, here: Run[Any]) -> Run[Any]:
    """The future's result. If the worker declined, that of the same work done `here`."""
    from distributed import KilledWorker, wait

    while not future.done():
        with suppress(TimeoutError):
            wait([future], timeout=_SECONDS_BETWEEN_LOOKS)
        yield Progress(0)
    try:
        found = future.result()
    except KilledWorker as error:
        raise InputError("Every worker that took these images died. They may be short of memory.") from error
    if found is not None:
        return found
    warnings.warn(
        "The model, the attack or the images' files are not the same on a worker, so its images are done here. A "
        "global, a class attribute, a global hook, a file or a library's version differs there.",
        stacklevel=2,
    )
    return (yield from here)


def _identities(work: Work, model: Classifier) -> tuple[str, str]:
    return fingerprint(work).identity, model.identity()


def _on_a_worker(packed: bytes, piece: Any) -> Any:
    work, model = _unpacked(packed)
    return None if model is None or not piece.is_reachable() else outcome(work(model, piece))


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> tuple[Work, Classifier | None]:
    """Once for each worker, so that its fast path is built once too. No model, if it is not the caller's here."""
    work, model, sent = pickle.loads(packed)
    # A module that the worker imports for itself does not bring what the caller has changed in it.
    pairs = zip(_identities(work, model), sent, strict=True)
    if any(here != there and not (unseen_in(here) or unseen_in(there)) for here, there in pairs):
        return work, None
    model.device = choose_device()
    return work, model
