"""Spreading pieces of work over the workers of a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

from explorer.core.classifier import Classifier
from explorer.core.device import choose_device
from explorer.core.errors import InputError
from explorer.core.fingerprint import unseen_in
from explorer.core.pipeline import private_copy

R = TypeVar("R")

_PATIENCE_SECONDS = 0.2


class Cluster:
    def __init__(self, client: Any, model: Classifier) -> None:
        import cloudpickle

        self._client, self._futures = client, []  # type: ignore[var-annotated]
        self._original = model
        self._done_here: dict[str, Callable[[], Any]] = {}
        if not client.nthreads():
            warnings.warn("The cluster has no workers yet. The run waits for some.", stacklevel=2)
        # A worker may have no GPU, or another one.
        portable = private_copy(model).cpu()
        portable.head = None
        try:
            packed = cloudpickle.dumps((portable, portable.identity()))
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            raise InputError(f"The model cannot be sent to a worker, as it cannot be pickled: {error}") from error
        # As a task, and not as scattered data, which the scheduler could not make again after losing a worker.
        self._model = self._submit(bytes, packed)

    def start(self, work: Callable[[Classifier, Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """A future for each `work(model, piece)`, the earlier pieces first."""
        futures = [
            self._submit(_on_a_worker, work, self._model, each, priority=-place) for place, each in enumerate(pieces)
        ]
        for future, piece in zip(futures, pieces, strict=True):
            self._done_here[future.key] = partial(work, self._original, piece)
        return futures

    def wait(self, future: Any) -> Generator[float, None, Any]:
        """Yields, so that the run can be cancelled, until the future has its result."""
        from distributed import KilledWorker, wait

        while not future.done():
            with suppress(TimeoutError):
                wait([future], timeout=_PATIENCE_SECONDS)
            yield 0.0
        try:
            found = future.result()
        except KilledWorker as error:
            raise InputError("Every worker that took these images died. They may be short of memory.") from error
        if found is not None:
            return found
        warnings.warn(
            "The model is not the same on a worker, so its share is done here. A global, a class attribute, a global "
            "hook, a file or a library's version differs there. Keep settings and caches on the model itself.",
            stacklevel=2,
        )
        return self._done_here[future.key]()

    def cancel(self) -> None:
        self._client.cancel(self._futures)

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._futures.append(self._client.submit(function, *arguments, pure=False, **options))
        return self._futures[-1]


@contextmanager
def connected(client: Any, model: Classifier) -> Iterator[Cluster | None]:
    """`client` is a Dask client, a scheduler's address, or None to work here."""
    if client is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('A cluster needs Dask: pip install "dask[distributed]"') from error
    with ExitStack() as afterwards:
        if isinstance(client, str):
            try:
                client = Client(client, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {client}: {error}") from error
            afterwards.callback(client.close)
        elif not isinstance(client, Client):
            raise InputError(f"client must be a Dask client or a scheduler's address, not a {type(client).__name__}.")
        cluster = Cluster(client, model)
        afterwards.callback(cluster.cancel)
        yield cluster


def _on_a_worker(work: Callable[[Classifier, Any], R], packed_model: bytes, piece: Any) -> R | None:
    model = _unpacked(packed_model)
    return None if model is None else work(model, piece)


@lru_cache(maxsize=1)
def _unpacked(packed_model: bytes) -> Classifier | None:
    """Once for each worker, so that its fast path is built once too. None if it is not the caller's model here."""
    model, identity = pickle.loads(packed_model)
    # A module that the worker imports for itself does not bring what the caller has changed in it.
    if (here := model.identity()) != identity and not (unseen_in(here) or unseen_in(identity)):
        return None
    model.device = choose_device()
    return model
