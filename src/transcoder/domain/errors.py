"""Why a task or a request did not go through."""

import errno


class CodedError(Exception):
    """An expected error: a stable code, and a sentence fit to show to a user."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = str(code)
        self.reason = str(reason)  # A plug-in may give an exception, which could not be stored.


class JobFailed(CodedError):
    """The input or the request is at fault. The job ends `FAILED`, with no retry."""


class AttemptFailed(CodedError):
    """This run went wrong, and another may not. It spends one of the task's retries."""


class Refused(CodedError):
    """A request is turned down. `api/http/errors.py` gives each code its HTTP status."""


class Unavailable(Exception):
    """A service that we depend on is down. Waiting for it never spends a retry."""


class DatabaseUnavailable(Unavailable):
    pass


class BrokerUnavailable(Unavailable):
    pass


class StorageUnavailable(Unavailable):
    pass


class StorageFull(StorageUnavailable):
    pass


class WrongStore(StorageUnavailable):
    """Storage answers, and lacks this installation's marker, as an empty mount point does."""

    def __init__(self) -> None:
        super().__init__(
            "The storage is not this database's: mount it, or correct TRANSCODER_STORAGE_URL."
        )


class FileMissing(Exception):
    """Storage answered, and has nothing under this key."""


class Superseded(Exception):
    """An attempt tried to write after its task had moved on."""


class SetupError(Exception):
    """The program cannot start. The message is one sentence that says what to do."""


def first_of(error: Exception) -> Exception:
    """A task group wraps whatever ends it. The first error is the cause of the others."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
