"""The structs that are read straight from a table must fit its migrated columns."""

import msgspec
import pytest

from transcoder.domain.access import Key
from transcoder.domain.accounts import Account
from transcoder.domain.jobs import Job
from transcoder.domain.links import StoredLink
from transcoder.domain.sources import Source
from transcoder.domain.tasks import Attempt, Task
from transcoder.domain.webhooks import Delivery

_COLUMNS = "SELECT attname, NOT attnotnull FROM pg_attribute WHERE attrelid = $1::text::regclass"
_STRUCTS = {
    "accounts": Account,
    "api_keys": Key,
    "attempts": Attempt,
    "deliveries": Delivery,
    "jobs": Job,
    "links": StoredLink,
    "sources": Source,
    "tasks": Task,
}
_JOINED = {"api_keys": "account"}


def _takes_none(type):
    described = type.type if isinstance(type, msgspec.inspect.Metadata) else type
    return getattr(described, "includes_none", False)


@pytest.mark.parametrize("table", _STRUCTS)
async def test_each_field_has_a_column_and_both_agree_on_null(harness, table):
    nullable = dict(await harness.sql(_COLUMNS, table))

    fields = msgspec.inspect.type_info(_STRUCTS[table]).fields
    optional = {field.name: _takes_none(field.type) for field in fields}
    optional.pop(_JOINED.get(table), None)

    assert optional == {name: nullable.get(name) for name in optional}
