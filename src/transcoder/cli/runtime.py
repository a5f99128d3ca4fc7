"""Where this process finds its servers, its files and its programs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from loguru import logger

from transcoder.broker.broker import Broker
from transcoder.broker.broker import connect as connect_to_redis
from transcoder.cli.cores import capacity
from transcoder.cli.environment import load
from transcoder.cli.sandbox import set_up_sandbox
from transcoder.cli.settings import Settings
from transcoder.domain.errors import SetupError, Unavailable
from transcoder.domain.urls import without_password
from transcoder.embedded.datadir import DataDir
from transcoder.embedded.directories import default_cache_dir, default_data_dir
from transcoder.embedded.postgres import private_postgres
from transcoder.embedded.programs import Programs
from transcoder.embedded.redis import private_redis
from transcoder.plugin import Host
from transcoder.postgres.database import Database
from transcoder.postgres.database import connect as connect_to_postgres
from transcoder.postgres.suitability import why_unusable
from transcoder.postgres.url import CHANNEL_BINDING
from transcoder.storage.backends import storage_directory

_SERVE_WAIT_SECONDS = 2  # For a `serve` that was started at the same moment.
_PRIVATE_SERVER_SECONDS = 60


class Runtime:
    def __init__(self, data_dir: Path | None) -> None:
        self.settings = settings = load(Settings)
        self.data = DataDir(data_dir or default_data_dir())
        self.database_url = settings.database_url or self.data.database_url
        self.redis_url = settings.redis_url or self.data.redis_url
        self.storage_url = settings.storage_url or str(self.data.storage)
        cache = settings.cache_dir or default_cache_dir()
        set_up_sandbox(
            [self.data.path, storage_directory(self.storage_url) or self.data.path], cache
        )
        named = {name: getattr(settings, name) for name in ("ffmpeg", "ffprobe", "tesseract")}
        self.programs = Programs(
            cache,
            overrides={name: path for name, path in named.items() if path},
            allow_install=settings.auto_install,
            channel=settings.conda_channel,
        )
        self.capacity = capacity(settings.slot_memory_bytes)
        self.host = Host(self.programs.get, cache, self.capacity.cores, settings.auto_install)

    @property
    def has_private_servers(self) -> bool:
        return not (self.settings.database_url and self.settings.redis_url)

    async def start_private_servers(self, stack: AsyncExitStack) -> None:
        if self.has_private_servers:
            stack.enter_context(self.data.own())
        if not self.settings.database_url:
            await stack.enter_async_context(private_postgres(self.data, self.programs))
        if not self.settings.redis_url:
            await stack.enter_async_context(private_redis(self.data, self.programs))

    async def wait_for_serve(self) -> None:
        with anyio.move_on_after(_SERVE_WAIT_SECONDS):
            while True:
                if not self.has_private_servers or self.data.is_owned():
                    return
                await anyio.sleep(0.1)
        raise SetupError(
            f"No `transcoder serve` is running on {self.data.path}: start it, or set"
            " TRANSCODER_DATABASE_URL and TRANSCODER_REDIS_URL to its servers."
        )

    async def wait_for_postgres(self, db: Database, *, migrates: bool = True) -> None:
        check = partial(why_unusable, db, migrates=migrates)
        await self._wait_for(check, "Postgres", self.database_url, "TRANSCODER_DATABASE_URL")
        if db.connector.target.replaces_channel_binding:
            logger.info("Connected to Postgres: {}", CHANNEL_BINDING)

    async def open_redis(self, stack: AsyncExitStack) -> Broker:
        try:
            broker = await stack.enter_async_context(connect_to_redis(self.redis_url))
            await self._wait_for(
                broker.why_unusable, "Redis", self.redis_url, "TRANSCODER_REDIS_URL"
            )
        except (ValueError, TypeError):  # The second is redis-py's for an unknown parameter.
            raise SetupError(
                "TRANSCODER_REDIS_URL is not a Redis URL, or has an unknown parameter: give one"
                " like redis://host:6379/0, or rediss://host:6379/0 for TLS."
            ) from None
        return broker

    @asynccontextmanager
    async def database(self) -> AsyncIterator[Database]:
        """For a one-off command. With no `serve` running, the private Postgres runs just for it."""
        async with AsyncExitStack() as stack:
            if not self.settings.database_url and not self.data.is_owned():
                stack.enter_context(self.data.own())
                await stack.enter_async_context(private_postgres(self.data, self.programs))
            db = await stack.enter_async_context(
                connect_to_postgres(self.database_url, size=1, query_seconds=None)
            )
            await self.wait_for_postgres(db)
            yield db

    async def _wait_for(
        self, check: Callable[[], Awaitable[str | None]], name: str, url: str, setting: str
    ) -> None:
        """`check` returns why a server that answers cannot be used."""
        is_private = url in (self.data.database_url, self.data.redis_url)
        deadline = anyio.current_time() + _PRIVATE_SERVER_SECONDS
        while True:
            try:
                if why := await check():
                    raise SetupError(
                        f"Cannot use {setting} ({without_password(url)}), since {why}."
                    )
                return
            except Unavailable as error:
                # A private server's owner is installing, starting or restarting it.
                if not (is_private and self.data.is_owned()) or anyio.current_time() > deadline:
                    cause = str(error.__cause__ or error).splitlines() or ["no answer"]
                    if type(error.__cause__) is ValueError:  # It would quote part of the URL.
                        cause = ["the URL is malformed, or its password is not percent-encoded"]
                    raise SetupError(
                        f"Cannot use {name} at {without_password(url)} ({cause[0].rstrip('.')}):"
                        f" start it, or correct {setting}."
                    ) from None
            await anyio.sleep(0.2)
