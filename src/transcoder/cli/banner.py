"""The start-up banner of `serve`. It goes to stdout, apart from the log."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import click


def print_banner(address: str, slots: int, data_dir: Path, has_keys: bool) -> None:
    url_flag = "" if address == "http://127.0.0.1:8000" else f" --url {address}"
    keyless = (
        "It has no key, so it answers only your own programs on this machine, and no proxy.\n"
        f"To let others in, make one: {_command()} keys create\n"
    )
    click.echo(
        f"\nTranscoder is running at {click.style(address, bold=True)}"
        f" with {slots} slots. Its data is in {data_dir}.\n"
        f"{'' if has_keys else keyless}"
        "Try it from another terminal:\n\n"
        f"  {_command()} submit VIDEO --out out.mp4{url_flag}\n"
    )


def show_first_key(secret: str | None) -> None:
    if secret is not None:
        click.echo(
            "\nOther machines can reach this service, so it needs a key. This is its first,"
            " which is shown only now:\n\n"
            f"  TRANSCODER_API_KEY={secret}\n"
        )


def _command() -> str:
    """The way to run this same program, which may not be on the PATH."""
    script = Path(sys.executable).with_name("transcoder")
    if shutil.which("transcoder") == str(script) or not script.exists():
        return "transcoder"
    is_below = script.is_relative_to(Path.cwd())
    return shlex.quote(os.path.relpath(script) if is_below else str(script))
