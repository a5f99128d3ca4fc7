from typing import Annotated, Literal

from msgspec import Meta, Struct

from transcoder.domain.validation import described

# As a browser sends it: with a path, even a lone slash, it would never match.
_ORIGIN = described(r"^(\*|[a-z][a-z0-9+.-]*://[^/*]+)$", "`*`, or an origin with no final slash")
_Origin = Annotated[str, Meta(pattern=_ORIGIN)]
_A_YEAR = 366 * 24 * 3600


class ApiSettings(Struct, frozen=True, kw_only=True):
    max_upload_bytes: Annotated[
        int, Meta(gt=0, description="The largest input, and all of a form's files. More gets 413.")
    ] = 50_000_000_000
    max_inputs: Annotated[int, Meta(gt=0, description="The most inputs of one job.")] = 100
    max_json_bytes: Annotated[
        int, Meta(gt=0, description="The largest JSON body, and all of a form's text fields.")
    ] = 1_000_000
    max_header_bytes: Annotated[
        int, Meta(ge=1024, description="A request whose URL and headers are larger gets 431.")
    ] = 65_536
    header_timeout_seconds: Annotated[
        float,
        Meta(
            gt=0,
            description="The time to send a request's headers, or the rest of a body that is not"
            " read. Then the connection is closed.",
        ),
    ] = 20
    send_timeout_seconds: Annotated[
        float,
        Meta(gt=0, description="A client that reads none of a reply for this long is dropped."),
    ] = 60
    max_connections: Annotated[
        int,
        Meta(
            gt=0,
            description="Connections with a request in progress. More get 503. A low hard limit"
            " on open files lowers it.",
        ),
    ] = 5000
    upload_idle_seconds: Annotated[
        float, Meta(gt=0, description="A request that sends no byte for this long gets 408.")
    ] = 300
    upload_expiry_seconds: Annotated[
        float,
        Meta(gt=0, description="A tus upload that no job uses goes this long after its last byte."),
    ] = 24 * 3600
    min_free_bytes: Annotated[
        int,
        Meta(ge=0, description="An upload that would leave less free storage than this gets 507."),
    ] = 256_000_000
    cors_origins: Annotated[
        tuple[_Origin, ...],
        Meta(
            description="Origins whose pages may call the API, like `https://app.example`, with"
            " commas between, or `*`."
        ),
    ] = ()
    public_url: Annotated[
        Annotated[str, Meta(pattern=described("^https?://[!-~]+$", "an http or https URL"))] | None,
        Meta(description="The address that clients use, if a proxy hides it from the service."),
    ] = None
    segment_wait_seconds: Annotated[
        float,
        Meta(gt=0, description="A request for a segment that takes longer to encode gets 503."),
    ] = 7
    max_link_seconds: Annotated[
        int,
        Meta(
            gt=0,
            description="The longest life of a signed link or an upload URL, and their default if"
            " it is under an hour. Lowering it also forbids links that last until revoked.",
        ),
    ] = _A_YEAR
    segment_delivery: Annotated[
        Literal["direct", "nginx", "redirect"],
        Meta(
            description="Who sends a link's segments: `serve` itself, nginx by X-Accel-Redirect,"
            " or S3 after a redirect."
        ),
    ] = "direct"

    @property
    def allows_lasting_links(self) -> bool:
        return self.max_link_seconds >= _A_YEAR
