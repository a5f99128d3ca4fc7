"""Every group of settings, under the heading that it has in the manual."""

from msgspec import Struct

from transcoder.api.settings import ApiSettings
from transcoder.app.links.thumbnails import ThumbnailSettings
from transcoder.cli.sandbox import SandboxSettings
from transcoder.cli.settings import Settings
from transcoder.domain.addresses import AddressPolicy
from transcoder.domain.policy import Policy
from transcoder.domain.retention import Retention
from transcoder.jobtypes import ocr, transcode
from transcoder.outbound.settings import OutboundSettings
from transcoder.worker.settings import WorkerSettings

SETTINGS: dict[str, tuple[type[Struct], ...]] = {
    "Servers, programs and logs": (Settings,),
    "The sandbox": (SandboxSettings,),
    "The API": (ApiSettings, ThumbnailSettings),
    "URLs and webhooks": (AddressPolicy, OutboundSettings),
    "The queue and its workers": (Policy, WorkerSettings),
    "Retention": (Retention,),
    "Video": (transcode.Settings,),
    "OCR": (ocr.Settings,),
}
ALL_SETTINGS = [struct for group in SETTINGS.values() for struct in group]
