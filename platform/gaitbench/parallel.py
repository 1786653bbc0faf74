"""A parallel map over a thread pool."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from gaitbench.progress import Progress

MAX_THREADS = 16


def count_cpus() -> int:
    """Return the number of logical CPUs available to this process, within its affinity and its container's quota."""
    import joblib

    return joblib.cpu_count()


def map_parallel[T, U](task: str, function: Callable[[T], U], items: Sequence[T], progress: Progress) -> list[U]:
    """Apply `function` to each item in a thread pool, and return the results in order.

    Threads suffice because NumPy, SciPy, polars and hashlib release the GIL.

    Args:
        task: The label of the progress bar.
        function: A thread-safe function of one item.
        items: The inputs of `function`.
        progress: Receives an update after each result.
    """
    from threadpoolctl import threadpool_limits

    results: list[U] = []
    executor = ThreadPoolExecutor(min(count_cpus(), MAX_THREADS))
    try:
        with threadpool_limits(1):
            for result in executor.map(function, items):
                results.append(result)
                progress.update(task, len(results), len(items), f"{len(results)} of {len(items)}")
    finally:
        executor.shutdown(cancel_futures=True)
    return results
