"""Logs: readable on a terminal, JSON lines anywhere else."""

import logging
import sys
import traceback
from datetime import UTC
from typing import TYPE_CHECKING

import msgspec
from loguru import logger

from transcoder.cli.printing import printable
from transcoder.cli.settings import Settings

if TYPE_CHECKING:
    from loguru import Message, Record


def set_up_logs(settings: Settings, worker_id: str | None = None) -> None:
    logger.remove()
    logger.configure(extra={"worker": worker_id, "job": None, "request": None})
    level = settings.log_level.upper()
    # Not `diagnose`: it would print the values of variables, secrets among them.
    if settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty()):
        logger.add(sys.stderr, level=level, format=_text_format, diagnose=False, backtrace=False)
    else:
        logger.add(_write_json, level=level, format="", diagnose=False, backtrace=False)
    # Warnings and up: below that, httpx logs whole URLs.
    logging.basicConfig(handlers=[_InterceptHandler()], level=logging.WARNING, force=True)


def _text_format(record: "Record") -> str:
    extra = record["extra"]
    extra["text"] = printable(record["message"])
    extra["ids"] = "".join(f" {name}={extra[name]}" for name in ("job", "request") if extra[name])
    return (
        "<dim>{time:HH:mm:ss}</dim> <level>{level: <7}</level> {extra[text]}"
        "<dim>{extra[ids]}</dim>\n{exception}"
    )


def _write_json(message: "Message") -> None:
    record = message.record
    line = {
        "time": record["time"].astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
        "level": record["level"].name.lower(),
        "message": record["message"].encode(errors="replace").decode(),
        **record["extra"],
    }
    if record["exception"] and record["exception"].value:
        line["exception"] = "".join(traceback.format_exception(record["exception"].value))
    sys.stderr.write(msgspec.json.encode(line, enc_hook=str).decode() + "\n")
    sys.stderr.flush()


class _InterceptHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "ERROR" if record.levelno >= logging.ERROR else "WARNING"
        logger.opt(exception=record.exc_info).log(level, "{}", record.getMessage())
