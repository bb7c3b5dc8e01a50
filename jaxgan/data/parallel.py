"""Working ahead in threads, with bounded memory and results in order."""

import collections
import concurrent.futures
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Decoders release the interpreter lock, but beyond this many threads they queue for it.
_MOST_THREADS = 24

# np.load uses `ast`, which is not thread-safe before Python 3.11.8.
numpy_loading = threading.Lock()


def cpu_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int, ahead: int
) -> Iterator[Result]:
    """Like `map`, with up to `ahead` further results under way while one is being used."""
    pool = concurrent.futures.ThreadPoolExecutor(threads, thread_name_prefix="jaxgan-input")
    pending: collections.deque[concurrent.futures.Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def map_in_groups(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, for work that is too brief to hand over one item at a time."""
    stream, threads = iter(items), cpu_threads()
    groups = iter(lambda: list(itertools.islice(stream, 16)), [])
    done = map_ahead(
        lambda group: [*map(function, group)], groups, threads=threads, ahead=4 * threads
    )
    return itertools.chain.from_iterable(done)
