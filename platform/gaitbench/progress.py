"""The interface for progress reports. The CLI implements it with progress bars."""

import logging


class Progress:
    """Receives warnings and progress updates. This base class logs the warnings and ignores the updates."""

    def note(self, text: str) -> None:
        """Report the warning `text` to the user."""
        logging.getLogger("gaitbench").warning(text)

    def update(self, task: str, done: float, total: float, detail: str = "") -> None:
        """Report the progress of a task.

        Args:
            task: The task's label. The first update with a label creates the task.
            done: The completed amount, in the unit of `total`.
            total: The amount at which the task is complete.
            detail: Status text to display next to the progress bar.
        """


LOGGING_PROGRESS = Progress()
