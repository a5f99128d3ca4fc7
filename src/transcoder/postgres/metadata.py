"""Values that a deployment makes once and keeps: its store's id and its secrets."""

from datetime import datetime

from transcoder.postgres.engine import fetch, fetch_column, fetch_value


class MetadataRepository:
    async def get(self, name: str) -> str | None:
        value: str | None = await fetch_value("SELECT value FROM metadata WHERE name = $1", name)
        return value

    async def get_or_create(self, name: str, value: str) -> str:
        """Store the value unless there is one, and return the stored one."""
        await fetch("INSERT INTO metadata VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value)
        return await self.get(name) or value

    async def put(self, name: str, value: str) -> None:
        upsert = "INSERT INTO metadata VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2"
        await fetch(upsert, name, value)

    async def row_version(self, name: str) -> str:
        """Changes when the row is written, which loading a dump does too."""
        query = "SELECT concat(tableoid, ':', xmin) FROM metadata WHERE name = $1"
        return "".join(await fetch_column(query, name))

    async def installation_id(self) -> str | None:
        """None until `serve` has adopted a store. A copy made from a dump has another."""
        table = "SELECT FROM pg_tables WHERE tablename = $1 AND schemaname = current_schema()"
        if not await fetch(table, "metadata"):
            return None
        found: str | None = await fetch_value(
            """SELECT concat_ws(':', value, current_database(), tableoid, xmin)
            FROM metadata WHERE name = 'store_id'"""
        )
        return found

    async def server_started_at(self) -> datetime:
        started: datetime = await fetch_value("SELECT pg_postmaster_start_time()")
        return started
