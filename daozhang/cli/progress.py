"""The progress bar of long commands. It goes to stderr, and only to a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[str, int, int], None]


@contextmanager
def progress_bars(count: int) -> Iterator[list[Show]]:
    """For each bar, a function that takes its label, the steps done, and how many there are."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:

        def add_bar() -> Show:
            task_id = bars.add_task("", total=None)
            task = bars.tasks[-1]

            def show(text: str, done: int, total: int) -> None:
                task.total = total or None  # `update` cannot make a total unknown again.
                bars.update(task_id, description=text, completed=done)

            return show

        yield [add_bar() for _ in range(count)]
