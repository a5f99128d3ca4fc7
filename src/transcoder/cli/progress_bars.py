"""A progress bar for each job. Off a terminal it shows nothing."""

from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from transcoder.cli.printing import printable
from transcoder.client import Job
from transcoder.domain.sizes import size_text


def bars() -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )


class Bar:
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress = progress
        self._task = progress.add_task(printable(name)[-40:], note="waiting")

    def transfer(self, verb: str) -> Callable[[int, int], None]:
        def show(done: int, total: int) -> None:
            self._show(100 * done / total if total else 100, f"{verb} {size_text(done)}")

        return show

    def job(self, job: Job) -> None:
        note = job.phase
        if job.waiting_reason:
            note = job.waiting_reason
        elif job.eta_seconds:
            note += f", {job.eta_seconds:.0f} s left"
        self._show(job.progress, note)

    def _show(self, percent: float, note: str) -> None:
        self._progress.update(self._task, completed=percent, note=printable(note))
