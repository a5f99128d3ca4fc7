"""Whether a Redis that answers can do all that we ask of it. A ping passes on most that cannot."""

from uuid import uuid4

from redis import exceptions
from redis.asyncio import Redis

_SCRIPT = "return 1"
_SCRIPT_SHA1 = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"

# Every command that this package sends or that its scripts call, but for PING and SUBSCRIBE.
_TRIALS = (
    *("SET {k} 0 EX 5", "GET {k}", "INCRBY {k} 1", "PTTL {k}", "EXISTS {k}", "DEL {k}"),
    *("HSET {k} a 1", "HSETNX {k} a 1", "HINCRBYFLOAT {k} a 1", "HGET {k} a", "HMGET {k} a"),
    *("HGETALL {k}", "EXPIRE {k} 0", "SADD {k} a", "SMEMBERS {k}", "SREM {k} a"),
    *("ZADD {k} 1 a", "ZREVRANGE {k} 0 0", "ZREMRANGEBYSCORE {k} 0 1"),
    # As in `RedisQueue.pop`, the two keys are in different slots of a cluster.
    *("LPUSH {k} a", "LTRIM {k} 0 0", "BRPOP {k} {k}2 0.01"),
    *("TIME", "PUBLISH {k} a", "SCRIPT LOAD {script}", "EVALSHA {sha1} 0", "MULTI", "EXEC"),
)
COMMANDS = ("PING", "SUBSCRIBE", *dict.fromkeys(trial.split()[0] for trial in _TRIALS))

_CLUSTER = (exceptions.ClusterCrossSlotError, exceptions.ClusterDownError, exceptions.AskError)
_IS_CLUSTER = "it is a cluster: give the URL of a server that has cluster mode off"
_IS_REPLICA = "it is a read-only replica: give the primary's URL"


async def why_unusable(client: Redis) -> str | None:
    """The cause, and what to do about it. It raises what is not the server's refusal."""
    try:
        await client.ping()
    except exceptions.ResponseError as error:
        return _cause({"PING": error})
    # Only a user who has all of `transcode:*` has this key, and this channel.
    name = f"transcode:{uuid4()}"
    pipeline = client.pipeline(transaction=False)
    for trial in _TRIALS:
        words = (word.format(k=name, script=_SCRIPT, sha1=_SCRIPT_SHA1) for word in trial.split())
        pipeline.execute_command(*words)
    replies = zip(_TRIALS, await pipeline.execute(raise_on_error=False), strict=True)
    refused = {trial.split()[0]: reply for trial, reply in replies if isinstance(reply, Exception)}
    async with client.pubsub() as subscription:
        try:
            await subscription.subscribe(name)
            await subscription.get_message(timeout=2)
        except exceptions.ResponseError as error:
            refused["SUBSCRIBE"] = error
    return _cause(refused) if refused else None


def _cause(refused: dict[str, Exception]) -> str:
    for error in refused.values():
        if isinstance(error, exceptions.ReadOnlyError | exceptions.MasterDownError):
            return _IS_REPLICA
        if isinstance(error, _CLUSTER) or "cluster mode" in str(error):
            return _IS_CLUSTER
    rules = [
        _rule_for(command, str(error))
        for command, error in refused.items()
        if isinstance(error, exceptions.NoPermissionError) or "NOPERM" in str(error)
    ]
    if rules:
        return f"its user lacks permissions: add the ACL rules {' '.join(dict.fromkeys(rules))}"
    command, error = next(iter(refused.items()))
    return f"it refuses {command} ({str(error).rpartition('caused error: ')[2].rstrip('.')})"


def _rule_for(command: str, message: str) -> str:
    if "to access" in message:
        return "&transcode:*" if "channel" in message.partition("to access")[2] else "~transcode:*"
    # The URL's database number is selected before the first command.
    return "+select" if "'select'" in message else f"+{command.lower()}"
