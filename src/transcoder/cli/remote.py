"""What the commands that call a running service share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import click

from transcoder.cli import flags
from transcoder.cli.printing import printable

if TYPE_CHECKING:
    from transcoder.client import Client, Job


def service_url(url: str | None) -> str:
    return url or f"http://127.0.0.1:{os.environ.get('TRANSCODER_PORT') or 8000}"


@contextmanager
def connected(url: str | None) -> Iterator["Client"]:
    from transcoder.client import Client

    with explaining_errors(), Client(service_url(url)) as client:
        yield client


@contextmanager
def explaining_errors() -> Iterator[None]:
    from transcoder.client import ApiError, ClientError

    try:
        yield
    except ClientError as error:
        is_unauthorized = isinstance(error, ApiError) and error.status == 401
        hint = " Set TRANSCODER_API_KEY to a key." if is_unauthorized else ""
        raise click.ClickException(printable(f"{error}{hint}")) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(printable(describe_os_error(error))) from None


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--url` to a command, and passes it a connected client."""

    @wraps(command)
    def run(url: str | None, **arguments: Any) -> None:
        with connected(url) as client:
            command(client, **arguments)

    return flags.url(run)


@contextmanager
def catching_item_errors(note: Callable[[str], None]) -> Iterator[None]:
    """Reports an error of one item, so that the other items continue."""
    from transcoder.client import ApiError

    try:
        yield
    except ApiError as error:
        if error.status == 401:
            raise
        note(str(error))
    except OSError as error:
        note(describe_os_error(error))


def describe_os_error(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}."


def describe_failure(job: "Job") -> str:
    code = f" ({job.failure_code})" if job.failure_code else ""
    return f"Job {job.id} is {job.status}{code}. {job.failure_reason or ''}".strip()


def warnings_of(job: "Job") -> list[str]:
    warnings = (job.result or {}).get("warnings")  # A plug-in may use any type.
    return [*map(str, warnings)] if isinstance(warnings, list) else []


def is_directory_path(out: str) -> bool:
    return out.endswith(os.sep) or Path(out).is_dir() or not Path(out).suffix


def default_target(job: "Job") -> str:
    """A new name in the current directory, so that nothing is overwritten unasked."""
    outputs = (job.result or {}).get("outputs", [])
    is_one_file = len(outputs) == 1 and job.playback_url is None
    stem = f"{PurePosixPath(job.filename or 'job').stem.lstrip('.-')[:60]}-{str(job.id)[:8]}"
    return stem + (PurePosixPath(outputs[0]["path"]).suffix if is_one_file else os.sep)


def save(client: "Client", job: "Job", out: str, on_bytes: Callable[[int, int], None]) -> None:
    if job.result is None:
        raise click.ClickException(f"The job is {job.status}, so it has no results.")
    if is_directory_path(out):
        client.download_all(job, out, on_bytes=on_bytes)
    elif out.lower().endswith(".zip") and not _is_one_zip(job.result["outputs"]):
        client.download_zip(job, out, on_bytes=on_bytes)
    elif job.playback_url and job.playback_url == job.result["outputs"][0]["url"]:
        raise click.ClickException(
            f"A stream is many files: run `transcoder jobs download {job.id} --out DIRECTORY`."
        )
    else:
        client.download(job, out, on_bytes=on_bytes)


def _is_one_zip(outputs: list[dict[str, Any]]) -> bool:
    return len(outputs) == 1 and outputs[0]["path"].lower().endswith(".zip")
