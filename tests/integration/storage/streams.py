"""Streams of bytes to and from a store."""


async def chunks(*pieces):
    for piece in pieces:
        yield piece


async def joined(stream):
    return b"".join([chunk async for chunk in stream])


async def listed(storage, prefix, after=""):
    return [file.key async for file in storage.list(prefix, after)]
