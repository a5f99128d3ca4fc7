"""The client's errors."""


class ClientError(Exception):
    """The base of this client's errors. Its message is a sentence for a person."""


class Unreachable(ClientError):
    """The service gave no answer in time, or its answer was cut off."""


class ApiError(ClientError):
    """The service refused. `code` is stable."""

    def __init__(self, status: int, code: str, detail: str, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.retry_after = retry_after


def is_temporary(error: BaseException) -> bool:
    """An outage or a rate limit, after which the same request may succeed."""
    if isinstance(error, ApiError):
        return error.status in (429, 502, 503, 504)
    return isinstance(error, Unreachable)
