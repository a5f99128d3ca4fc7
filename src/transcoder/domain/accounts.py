"""An account: the owner of jobs, uploads, links and keys."""

import base64
import secrets
from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import Meta, Struct

from transcoder.domain.validation import described

_Count = Annotated[int, Meta(gt=0, lt=2**31)]

# It stands in a URL's path, where a lone `.` or `..` would be resolved away.
_NAME = described(
    r"^(?![.\s])[^/\x00-\x1f\x7f]+(?<!\s)$(?!\n)",
    "a name with no slash, no leading dot and no outer space",
)
Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=_NAME)]
Weight = Annotated[
    float, Meta(ge=0.001, le=1000, description="Its share of the slots, against other accounts'.")
]
RunningTasks = Annotated[_Count | None, Meta(description="Further tasks wait.")]
WaitingJobs = Annotated[
    _Count | None, Meta(description="With this many unfinished jobs, submits get 429.")
]
RequestsPerMinute = Annotated[_Count | None, Meta(description="Further requests get 429.")]
EventStreams = Annotated[_Count | None, Meta(description="Further event streams get 429.")]
StoredBytes = Annotated[
    Annotated[int, Meta(ge=0, lt=2**53)] | None,
    Meta(description="An upload or a job that would pass it gets 413."),
]


class AccountSettings(Struct, frozen=True, kw_only=True, rename="camel"):
    """A limit that is null is no limit."""

    weight: Weight = 1
    max_running_tasks: RunningTasks = None
    max_waiting_jobs: WaitingJobs = None
    requests_per_minute: RequestsPerMinute = None
    max_event_streams: EventStreams = None
    max_stored_bytes: StoredBytes = None


class Account(AccountSettings, frozen=True, kw_only=True, rename="camel"):
    id: UUID
    name: str
    created_at: datetime


class WebhookSecrets(Struct, frozen=True):
    """None stands for the installation's secret."""

    current: str | None = None
    previous: str | None = None
    previous_until: datetime | None = None  # Set only while the previous one still signs.

    def in_use(self, installation: str) -> list[str]:
        both = [self.current or installation, self.previous or installation]
        return both if self.previous_until else both[:1]


def new_webhook_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
