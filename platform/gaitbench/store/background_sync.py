"""Updates a copy of the workspace from a background thread, so that the copy never delays a trial."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gaitbench.progress import Progress

RETRY_INTERVAL_S = 10.0


@contextmanager
def sync_in_background(name: str, sync: Callable[[], object], progress: Progress) -> Iterator[Callable[[], None]]:
    """Call `sync` after each call of the yielded function, again after a failure, and once more on exit.

    Args:
        name: The destination, for messages.
        sync: Brings the destination up to date.
        progress: Is told of failures.
    """
    triggered, closing = threading.Event(), threading.Event()

    def run_sync_loop() -> None:
        is_last = is_failing = False
        while not is_last:
            triggered.wait()
            triggered.clear()
            is_last = closing.is_set()
            try:
                sync()
                is_failing = False
            except Exception as error:  # Each destination's client has its own exceptions.
                if is_last or not is_failing:
                    outlook = "The next command will update it" if is_last else "It will be retried"
                    progress.note(f"{name} cannot be written, but nothing is lost. {outlook}. ({str(error)[:300]})")
                is_failing = True
                closing.wait(RETRY_INTERVAL_S)
                triggered.set()

    thread = threading.Thread(target=run_sync_loop, name=name, daemon=True)
    thread.start()
    try:
        yield triggered.set
    finally:
        closing.set()
        triggered.set()
        thread.join()
