"""A video site on Transcoder: uploads, captions, a link for each viewer, and revoking it.

docs/integration.md says how to run it. It has no sign-in: a real site checks who calls each route.
"""

import os
from pathlib import Path
from typing import Any
from uuid import UUID

from litestar import Litestar, MediaType, Request, Response, delete, get, post, put
from litestar.exceptions import NotAuthorizedException
from litestar.params import FromPath, FromQuery

from transcoder.client import ApiError, AsyncClient, InvalidWebhook, Job, verify_webhook

WEBHOOK_URL = os.environ.get("APP_URL", "http://127.0.0.1:3000") + "/hooks/transcoder"
WEBHOOK_SECRET = os.environ["TRANSCODER_WEBHOOK_SECRET"]
PAGE = Path(__file__).with_name("index.html").read_text()

transcoder = AsyncClient()  # Reads TRANSCODER_URL and TRANSCODER_API_KEY.

# A real site keeps these two in its database.
jobs: dict[UUID, Job] = {}  # As the latest webhook showed them.
banned: set[str] = set()


@get("/", media_type=MediaType.HTML)
async def page() -> str:
    return PAGE


@post("/uploads")
async def begin_upload() -> dict[str, Any]:
    """The browser sends the file to this URL, so it needs no key and no byte passes here."""
    upload = await transcoder.upload_url(max_bytes=2_000_000_000)
    return {"id": upload.upload_id, "url": upload.url}


@post("/videos")
async def add_video(upload: FromQuery[str]) -> dict[str, Any]:
    job = await transcoder.submit(
        preset="stream",
        payload={"input": {"uploadId": upload}, "extraOutputs": [{"kind": "transcript"}]},
        idempotency_key=upload,  # A browser that calls twice still makes one job.
        webhook_url=WEBHOOK_URL,
    )
    return {"id": job.id}


@put("/videos/{id:uuid}/subtitles/{language:str}")
async def add_subtitles(
    id: FromPath[UUID], language: FromPath[str], upload: FromQuery[str]
) -> dict[str, Any]:
    """The track joins the stream, and the links that viewers have show it."""
    subtitles = {"kind": "subtitles", "input": {"uploadId": upload}, "language": language}
    addition = await transcoder.add_outputs(id, [subtitles])
    return {"id": addition.id}


@post("/hooks/transcoder")
async def receive_webhook(request: Request[Any, Any, Any]) -> None:
    try:
        job = verify_webhook(WEBHOOK_SECRET, await request.body(), request.headers).data
    except InvalidWebhook:
        raise NotAuthorizedException from None
    # Events can come twice, or out of order.
    if job.id not in jobs or job.updated_at > jobs[job.id].updated_at:
        jobs[job.id] = job


@get("/jobs/{id:uuid}")
async def show_job(id: FromPath[UUID]) -> dict[str, Any]:
    if (job := jobs.get(id)) is None:
        return {}
    problem = "It was cancelled." if job.status == "CANCELLED" else job.failure_reason
    return {"playable": job.playable, "done": job.status == "COMPLETED", "problem": problem}


@post("/videos/{id:uuid}/viewers/{viewer:str}")
async def watch(id: FromPath[UUID], viewer: FromPath[str]) -> dict[str, Any]:
    """A link to the stream alone, which lasts longer than a viewing."""
    if viewer in banned:
        raise NotAuthorizedException(f"{viewer} may no longer watch.")
    link = await transcoder.link(id, outputs=["hls"], viewer=viewer, ttl_seconds=6 * 3600)
    return {"embedUrl": link.embed_url, "playbackUrl": link.playback_url}


@delete("/viewers/{viewer:str}")
async def ban(viewer: FromPath[str]) -> None:
    """As after a refund: this viewer's links to all videos end, and other viewers' go on."""
    banned.add(viewer)
    await transcoder.revoke_viewer(viewer)


def pass_on(_: Request[Any, Any, Any], error: ApiError) -> Response[dict[str, str]]:
    return Response({"detail": str(error)}, status_code=error.status)


app = Litestar(
    [page, begin_upload, add_video, add_subtitles, receive_webhook, show_job, watch, ban],
    exception_handlers={ApiError: pass_on},
    on_shutdown=[transcoder.aclose],
)
