"""What a player needs to show a job: its videos, poster, storyboard, chapters and subtitles."""

from collections.abc import Iterator
from datetime import datetime

from transcoder.documents import PlayerDocument, PlayerSubtitles, PlayerVideo
from transcoder.playback import dash, hls
from transcoder.playback.frames import has_frames, poster_time, thumbnail_path
from transcoder.playback.selection import Selection


def player_document(selection: Selection, expires_at: datetime | None) -> PlayerDocument:
    def first(kind: str) -> str | None:
        return next((each.path for each in selection.of_kind(kind)), None)

    seconds = selection.seconds
    frame = thumbnail_path(poster_time(selection)) if has_frames(selection) else None
    return PlayerDocument(
        complete=selection.published.complete,
        start=round(selection.clip.start, 6) if selection.clip else 0,
        duration_seconds=seconds and round(seconds, 3),
        expires_at=expires_at,
        videos=list(_videos(selection)),
        poster=first("poster") or frame,
        storyboard=first("sprites"),
        chapters=first("chapters"),
        subtitles=[
            PlayerSubtitles(
                each.path, each.label or each.title or each.language or "Subtitles", each.language
            )
            for each in selection.of_kind("subtitles", "transcript")
            if each.is_webvtt
        ],
    )


def _videos(selection: Selection) -> Iterator[PlayerVideo]:
    if (master := f"{selection.stream}/{hls.MASTER}") in selection.manifests:
        sizes = ((each.track.width, each.track.height) for each in selection.tracks("video"))
        width, height = max(sizes, default=(None, None))
        manifest = f"{selection.stream}/{dash.MANIFEST}"
        yield PlayerVideo(
            name=selection.published.stream_output or "",
            kind="hls",
            path=master,
            content_type=hls.CONTENT_TYPE,
            dash_path=manifest if manifest in selection.manifests else None,
            width=width,
            height=height,
        )
    for each in (*selection.of_kind("video"), *selection.of_kind("audio")):
        yield PlayerVideo(
            name=each.name,
            kind="video" if each.kind == "video" else "audio",
            path=each.path,
            content_type=each.content_type,
            dash_path=None,
            width=each.size[0] or None,
            height=each.size[1] or None,
        )
