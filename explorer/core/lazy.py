"""Tensors whose rows stay in files until they are asked for, for pixels that would not fit in memory."""

import hashlib
import math
import warnings
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from explorer.core.errors import InputError

IN_MEMORY_BYTES = 2**28
"""Pixels that take more than this stay in files."""
_BLOCKS_IN_MEMORY, _MOST_READERS, _SMALL_ROW = 32, 16, 3 * 96 * 96


@dataclass(frozen=True)
class Block:
    pixels: Tensor
    is_read: Tensor
    """For each row that was asked for. `pixels` lacks those whose file is damaged."""
    warnings: Sequence[str] = ()


class Source(ABC):
    """Rows of float32 values, which any thread may read."""

    shape: tuple[int, ...]
    """Of one row."""
    may_fail = False
    """Some rows may prove unreadable."""

    @abstractmethod
    def read(self, rows: list[int]) -> Block: ...

    def digest(self, rows: list[int]) -> bytes | None:
        """What stands for these rows' values, if that is quicker to get than they are."""
        return None

    def portable(self, rows: list[int]) -> "Source | None":
        """Just these rows, for another process to read, if it could."""
        return None

    def is_reachable(self) -> bool:
        return True


class LazyTensor(Tensor):
    """Indexing its rows reads those alone. Anything else reads the whole, once, and it is then an ordinary tensor."""

    source: Source
    rows: Tensor
    loaded: Tensor | None
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, source: Source, rows: Tensor) -> "LazyTensor":
        with torch.inference_mode(False):
            made: Any = Tensor._make_wrapper_subclass(
                cls, (len(rows), *source.shape), dtype=torch.float32, device=torch.device("cpu")
            )
        made.source, made.rows, made.loaded = source, rows, None
        return made

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(cls, cls.whole, (args, kwargs or {}))
        return function(*args, **kwargs)

    def whole(self) -> Tensor:
        if self.loaded is None:
            if (needed := self.nbytes) > (free := psutil.virtual_memory().available):
                raise InputError(
                    f"These {len(self):,} images take {describe_bytes(needed)} of memory at once, and "
                    f"{describe_bytes(free)} is free. Index or split them, to read a part at a time."
                )
            with torch.inference_mode(False):
                loaded, parts = torch.empty(self.shape, dtype=torch.float32), block_rows(self)
                for rows, block in zip(parts, read_ahead(self, parts), strict=True):
                    loaded[rows] = complete(block)
            self.loaded = loaded
        return self.loaded

    def __getitem__(self, index: Any) -> Tensor:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        takes_rows = isinstance(first, int | np.integer | slice) or (not rest and np.ndim(first) == 1)
        if self.loaded is not None or isinstance(first, bool) or not (takes_rows or getattr(first, "ndim", 1) == 0):
            return self.whole()[index]
        rows = self.rows[first.cpu() if isinstance(first, Tensor) else first]
        part = LazyTensor(self.source, rows.reshape(-1))
        if rows.ndim == 0:
            return _watched(part.whole(), (0, *rest))
        if is_large(part.shape) and not rest:
            return part
        return _watched(part.whole(), (slice(None), *rest)) if isinstance(first, slice) else part.whole()

    def __iter__(self) -> Iterator[Tensor]:  # type: ignore[override]
        if self.loaded is not None:
            return iter(self.loaded)
        return (_watched(block, row) for block in blocks(self) for row in range(len(block)))

    def split(self, size: Any, dim: int = 0) -> tuple[Tensor, ...]:  # type: ignore[override]
        if self.loaded is not None or dim or not isinstance(size, int):
            return self.whole().split(size, dim)
        return tuple(LazyTensor(self.source, each) for each in self.rows.split(size))

    def numpy(self, *, force: bool = False) -> np.ndarray:
        return self.whole().numpy()

    def tolist(self) -> list[Any]:
        return self.whole().tolist()

    def data_ptr(self) -> int:
        return self.whole().data_ptr()

    def untyped_storage(self) -> Any:
        return self.whole().untyped_storage()

    def __dlpack__(self, **options: Any) -> Any:
        return self.whole().__dlpack__(**options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.whole().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return LazyTensor(self.source, self.rows) if self.loaded is None else self.loaded.clone()

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"tensor(shape={tuple(self.shape)}, read on demand)" if self.loaded is None else repr(self.loaded)


def _watched(copy: Tensor, index: Any) -> Tensor:
    """`copy[index]`. An ordinary tensor would give a view here, so whoever edits it expects the whole to change."""
    view = copy[index]
    if not copy.is_inference():
        weakref.finalize(view, _warn_if_edited, copy, copy._version).atexit = False
    return view


def _warn_if_edited(copy: Tensor, version: int) -> None:
    if copy._version != version:
        warnings.warn(
            "Rows of a large set were edited in place, which changed only a copy. To edit the set, assign to its "
            "rows, as in images.images[0] = edited, which reads it whole; or load a Dataset that makes the edit.",
            stacklevel=3,
        )


def as_lazy(tensor: Any) -> LazyTensor | None:
    """The same tensor, if its rows are still in their files."""
    return tensor if isinstance(tensor, LazyTensor) and tensor.loaded is None else None


def is_large(shape: Sequence[int]) -> bool:
    return 4 * math.prod(shape) > IN_MEMORY_BYTES


def select(tensor: Tensor, rows: Tensor | slice) -> Tensor:
    """`tensor[rows]`, without reading anything."""
    return tensor[rows] if (lazy := as_lazy(tensor)) is None else LazyTensor(lazy.source, lazy.rows[rows])


def read_ahead(tensor: Tensor, batches: Iterable[Any]) -> Iterator[Block]:
    """Each batch of rows in turn. Those in files are read ahead, by threads, while the caller works.

    Pillow decodes without the interpreter's lock. Processes, as a DataLoader's workers are, could not be started
    from a Dask worker or safely from the server, and would run a script that has no main guard again.
    """
    if (lazy := as_lazy(tensor)) is None:
        for rows in batches:
            yield Block(pixels := tensor[rows], torch.ones(len(pixels), dtype=torch.bool, device="cpu"))
        return
    # A small picture's time goes on Python, where more threads only wait for each other.
    is_small = math.prod(lazy.shape[1:]) < _SMALL_ROW
    readers, ahead = 1 if is_small else min(torch.get_num_threads(), _MOST_READERS), deque[list[Future[Block]]]()
    pool = ThreadPoolExecutor(readers, "reader")
    try:
        for rows in batches:
            parts = lazy.rows[rows].split(_block_size(lazy))
            ahead.append([pool.submit(lazy.source.read, each.tolist()) for each in parts])
            while len(ahead) > 1 and sum(map(len, ahead)) > readers:
                yield _joined(ahead.popleft())
        yield from map(_joined, ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def blocks(tensor: Tensor) -> Iterator[Tensor]:
    """All rows in order, a few megabytes at a time."""
    return map(complete, read_ahead(tensor, block_rows(tensor)))


def digest(tensor: Tensor) -> bytes:
    if (lazy := as_lazy(tensor)) is not None and (quick := lazy.source.digest(lazy.rows.tolist())) is not None:
        return quick
    found = hashlib.sha256()
    for block in blocks(tensor):
        found.update(block.cpu().contiguous().numpy().data)
    return found.digest()


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"


def _block_size(tensor: Tensor) -> int:
    row_bytes = max(1, tensor.element_size() * math.prod(tensor.shape[1:]))
    return max(1, IN_MEMORY_BYTES // _BLOCKS_IN_MEMORY // row_bytes)


def block_rows(tensor: Tensor) -> list[slice]:
    return [slice(start, start + _block_size(tensor)) for start in range(0, len(tensor), _block_size(tensor))]


def _joined(futures: list[Future[Block]]) -> Block:
    parts = [each.result() for each in futures]
    if len(parts) == 1:
        return parts[0]
    pixels, is_read = (torch.cat([getattr(each, name) for each in parts]) for name in ("pixels", "is_read"))
    return Block(pixels, is_read, [warning for each in parts for warning in each.warnings])


def complete(block: Block) -> Tensor:
    if not block.is_read.all():
        raise InputError(f"{block.warnings[0]} Methods leave such files out, and so does images.readable().")
    return block.pixels
