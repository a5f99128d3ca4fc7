"""tus allows an upload of no bytes."""

from transcoder.postgres.engine import run_script

ID = "0009_empty_uploads"

SQL = """
ALTER TABLE uploads DROP CONSTRAINT uploads_length_check,
    ADD CONSTRAINT uploads_length_check CHECK (length >= 0);
"""


async def forwards() -> None:
    await run_script(SQL)
