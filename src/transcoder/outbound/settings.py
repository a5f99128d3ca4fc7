from typing import Annotated

from msgspec import Meta, Struct

from transcoder.domain.validation import described

_DIGIT = "[A-Za-z0-9+/]"
_SECRET = f"^whsec_({_DIGIT}{{4}})+({_DIGIT}{{2,3}}={{0,2}})?$"
_Secret = Annotated[str, Meta(pattern=described(_SECRET, "`whsec_` followed by base64"))]


class OutboundSettings(Struct, frozen=True, kw_only=True):
    download_seconds: Annotated[
        float, Meta(gt=0, description="The longest that downloading an input may take.")
    ] = 6 * 3600
    download_idle_seconds: Annotated[
        float, Meta(gt=0, description="A download that is silent for this long counts as cut.")
    ] = 60
    max_redirects: Annotated[
        int, Meta(ge=0, description="How many redirects an input's URL may take.")
    ] = 10
    webhook_secret: Annotated[
        _Secret | None,
        Meta(description="`whsec_` and base64. If unset, one is generated and stored."),
    ] = None
    webhook_timeout_seconds: Annotated[
        float, Meta(gt=0, description="How long a webhook's receiver has to answer.")
    ] = 15
