import inspect

from piccolo.table import Table

from transcoder.postgres import tables

_MIGRATED = """
SELECT relname, attname, format_type(atttypid, NULL), NOT attnotnull,
    EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = indkey[0])
FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname <> 'migration'
    AND attnum > 0 AND NOT attisdropped
"""


async def test_the_declared_tables_are_the_migrated_ones(harness):
    declared = set()
    for _, table in inspect.getmembers(tables, inspect.isclass):
        for column in (
            table._meta.columns if issubclass(table, Table) and table is not Table else ()
        ):
            ((kind,),) = await harness.sql("SELECT $1::text::regtype::text", column.column_type)
            meta = column._meta
            declared.add((table._meta.tablename, meta.name, kind, meta.null, meta.primary_key))

    assert declared == set(map(tuple, await harness.sql(_MIGRATED)))
