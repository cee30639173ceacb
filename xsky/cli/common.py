"""Options and console output that every command shares."""

import inspect
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from xsky.core.errors import FileError, XskyError, without_secrets
from xsky.core.outputs import protecting


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        """Print, but never the secrets in a URL."""
        safe = [without_secrets(item) if isinstance(item, str) else item for item in objects]
        super().print(*safe, **options)


# File names may hold square brackets, which rich would otherwise take for markup.
console = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

Command = Callable[..., None]

# Options that name a file which a command writes.
_OUTPUT_OPTIONS = {"output", "picture", "plot", "report", "hours", "cube", "folder", "checkpoint"}
# Options that name a file which a command may both read and update.
_OUTPUT_OPTIONS |= {"camera", "verdicts"}

# A Python keyword in a message, with the value that may follow it: ``timezone='UTC+1'``.
# A keyword whose value is a mapping is left to `as_pairs`.
_KEYWORD = re.compile(
    r"(?<![\w/.?&(-])(?P<name>[a-z][a-z_]*)=(?!\{)"
    r"(?P<value>'[^']*'|\[-?\d+\]|-?\d+(?:\.\d+)?|\w+)?"
)
# The keywords whose options have other names.
_OPTION_NAMES = {"times": ("time",), "radii": ("radius",), "grid": ("domain",)}
_running_options: set[str] = set()

# The panels of --help.
_FRAMES = "Reading frames"
_DASK = "Computing"

Sources = Annotated[
    list[str], typer.Argument(help="Videos, pictures, folders or globs; or one cube.")
]
CameraOption = Annotated[
    Path | None, typer.Option("--camera", help="The camera file (TOML).", rich_help_panel=_FRAMES)
]
StartOption = Annotated[
    str | None,
    typer.Option(help="The first frame's time, or 'metadata'.", rich_help_panel=_FRAMES),
]
TimezoneOption = Annotated[
    str | None,
    typer.Option(help="The clock's zone, such as Asia/Shanghai or UTC+8.", rich_help_panel=_FRAMES),
]
PeriodOption = Annotated[
    str | None,
    typer.Option(
        help="A day, or FIRST/LAST such as 2023-06-12T21:00/2023-06-12T22:30; in UTC if the zone "
        "is known.",
        rich_help_panel=_FRAMES,
    ),
]
PatternOption = Annotated[
    str | None,
    typer.Option(help="The time's spelling in paths: %d-%m-%Y_%H%M%S.", rich_help_panel=_FRAMES),
]
FrameRateOption = Annotated[
    float | None,
    typer.Option(help="Frames per second, in place of the files' own.", rich_help_panel=_FRAMES),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(min=1, help="How many local cores; by default, all.", rich_help_panel=_DASK),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(help="The address of a Dask scheduler to run on.", rich_help_panel=_DASK),
]
OverwriteOption = Annotated[
    bool | None, typer.Option("--overwrite", help="Replace the output, whatever it holds now.")
]
WatchOption = Annotated[
    bool, typer.Option("--watch", help="Go on with new files as they arrive, until stopped.")
]


def option(text: str, panel: str | None = None, *names: str, **options: Any) -> Any:
    """Describe an option by its help, and the panel that this is shown in."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **options)


def one_source(sources: list[str]) -> str | list[str]:
    """Give a lone source by itself, since it may be a cube."""
    return sources[0] if len(sources) == 1 else sources


def parse_period(text: str | None) -> str | tuple[str | None, str | None] | None:
    """Read ``--period``.

    Examples
    --------
    >>> parse_period("2023-06-12"), parse_period("2023-06-12T21:00/")
    ('2023-06-12', ('2023-06-12T21:00', None))
    """
    if text is None or text.count("/") != 1:
        return text
    first, last = text.split("/")
    return first or None, last or None


def with_options(command: Command, options: dict[str, Any], *, without: str = "") -> Command:
    """Add options to a command's signature, which is where Typer looks for them.

    `options` gives each new option's annotation by its name; each defaults to None. The parameter
    called `without` is removed.
    """
    parameters = inspect.signature(command).parameters.values()
    kept = [parameter for parameter in parameters if parameter.name != without]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in options.items()
    ]
    vars(command)["__signature__"] = inspect.Signature([*kept, *added])
    return command


def computes(command: Command) -> Command:
    """Give a command ``--workers``, ``--scheduler`` and ``--overwrite``, and guard its files.

    Every option that is not an output may name an input. No output may replace one of those.
    """

    @wraps(command)
    def run(
        *, workers: int | None, scheduler: str | None, overwrite: bool | None, **options: Any
    ) -> None:
        inputs = _paths(options[name] for name in options.keys() - _OUTPUT_OPTIONS)
        with (
            protecting(inputs, overwrite=bool(overwrite)),
            _in_own_words(run),
            computing(workers, scheduler),
        ):
            command(**options)

    added = {"overwrite": OverwriteOption, "workers": WorkersOption, "scheduler": SchedulerOption}
    return with_options(run, added)


def _paths(values: Iterable[Any]) -> list[str | Path]:
    """Give every option value that could be a path, including those in lists."""
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if isinstance(item, str | Path) and item]


def as_options(text: str) -> str:
    """Reword a message's Python keywords as the running command's options.

    A keyword is left as it is if the command has no such option.
    """

    def reword(match: re.Match[str]) -> str:
        name = match["name"].replace("_", "-")
        spellings = (*_OPTION_NAMES.get(name, ()), name)
        option = next((f"--{it}" for it in spellings if f"--{it}" in _running_options), None)
        if option is None:
            return match[0]
        return (
            option if match["value"] in (None, "True") else f"{option} {match['value'].strip('[]')}"
        )

    text = _KEYWORD.sub(reword, text)
    if "--columns" in _running_options:  # last, because a pair such as time=x looks like a keyword
        from xsky.cli.table_options import as_pairs

        text = as_pairs(text)
    return text


@contextmanager
def _in_own_words(command: Command) -> Iterator[None]:
    """Note the running command's options, and use them in the error that it may raise."""
    _running_options.clear()
    _running_options.update(
        f"--{name.replace('_', '-')}" for name in inspect.signature(command).parameters
    )
    try:
        yield
    except FileError as error:
        error.cause, error.remedy = as_options(error.cause), as_options(error.remedy)
        raise
    except XskyError as error:
        error.args = (as_options(str(error)),)
        raise


@contextmanager
def computing(workers: int | None, scheduler: str | None) -> Iterator[None]:
    """Run Dask's tasks on a scheduler's cluster, or else on local threads."""
    import dask.threaded

    if scheduler is not None:
        with dask.config.set(num_workers=workers), _connected(scheduler):
            yield
        return
    # If it had to choose a scheduler, Dask would spend 0.25 s importing distributed.
    with dask.config.set(scheduler=dask.threaded.get, num_workers=workers):
        yield


@contextmanager
def _connected(scheduler: str) -> Iterator[None]:
    """Connect to a cluster, and turn the loss of it into a clear error."""
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError
    from distributed.utils import silence_logging_cmgr

    try:
        # A client that fails to connect would remain Dask's default. So the address is
        # first tried with a client that is not the default.
        Client(scheduler, timeout=10, set_as_default=False).close()
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        cause = f"No Dask scheduler answers at {scheduler}: {str(error).rstrip('.')}"
        raise XskyError(f"{cause}. Check the address.") from None
    with silence_logging_cmgr(logging.CRITICAL), client:  # it logs a lost link as tracebacks
        if not client.nthreads():
            errors.print(f"Waiting for a worker to join {scheduler}.")
        try:
            yield
        except KeyboardInterrupt:
            # Tasks that are cancelled now would be logged as errors, up to the end of the process.
            logging.disable(logging.CRITICAL)
            raise
        except KilledWorker as error:
            raise XskyError(
                f"Every worker that ran the task {error.task} died, most often for want of memory. "
                "See the workers' logs, and give them more memory or fewer threads."
            ) from None
        except Exception as error:
            is_lost_link = isinstance(error, CancelledError | CommClosedError)
            if client.status == "running" and not is_lost_link:
                raise
            raise XskyError(
                f"The Dask scheduler at {scheduler} stopped answering. Restart it, and run again."
            ) from None


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar, and give the function ``(done, total)`` that moves it."""
    columns = TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=errors, disable=not errors.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
