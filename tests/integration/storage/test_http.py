from contextlib import aclosing
from uuid import uuid4

import pytest

from tests.integration.storage.streams import chunks
from transcoder.domain.errors import StorageUnavailable, Superseded
from transcoder.domain.storage_keys import STORE_ID_KEY, attempt_prefix
from transcoder.storage.backends import open_storage


@pytest.mark.parametrize("key", [None, "mistyped-key"])
async def test_a_missing_or_wrong_key_names_its_setting(api, prefix, key):
    async with aclosing(open_storage(api.url, api_key=key)) as storage:
        large = chunks(*[bytes(1 << 20)] * 32)
        for ask in (storage.size(STORE_ID_KEY), storage.write(f"{prefix}f", large)):
            with pytest.raises(StorageUnavailable, match="TRANSCODER_API_KEY") as raised:
                await ask
            assert "mistyped-key" not in str(raised.value)


@pytest.mark.parametrize("mebibytes", [0, 32])
async def test_an_attempt_that_holds_no_task_cannot_write(api, mebibytes):
    key = f"{attempt_prefix(uuid4(), uuid4())}out.mp4"
    async with aclosing(open_storage(f"{api.url}/", api_key=api.key)) as storage:
        with pytest.raises(Superseded):
            await storage.write(key, chunks(*[bytes(1 << 20)] * mebibytes))
