import io
import zipfile
from types import SimpleNamespace

import httpx
import pytest

from tests.support.clips import run_ffmpeg
from tests.support.service import TIMEOUT, Cluster
from tests.support.signals import numbered

OUTPUTS = [
    {"kind": "hls", "resolutions": [72, 144], "segmentSeconds": 2},
    {"kind": "video", "name": "master", "resolution": 144},
    {"kind": "video", "name": "small", "resolution": 72},
    {"kind": "audio"},
    {"kind": "poster", "at": 5},
    {"kind": "poster", "name": "thumbnail", "at": 1, "resolution": 72},
    {"kind": "sprites", "interval": 1, "width": 64, "columns": 3, "rows": 2},
    {"kind": "subtitles"},
    {
        "kind": "chapters",
        "chapters": [{"start": at, "title": f"Part {at}"} for at in (0, 3, 9)],
    },
]


@pytest.fixture(scope="session")
def lecture(tmp_path_factory):
    """12 s at 25 fps. Each frame shows its number, and each second has a cue that names it."""
    folder = tmp_path_factory.mktemp("lecture")
    cues = (f"{n + 1}\n00:00:{n:02},100 --> 00:00:{n:02},900\nSecond {n}\n\n" for n in range(12))
    (folder / "cues.srt").write_text("".join(cues))
    silent = numbered(folder / "plain.mp4", seconds=12, size="256x144")
    options = "-c copy -c:s mov_text -metadata:s:s language=eng"
    run_ffmpeg("-i", silent, "-i", folder / "cues.srt", options, folder / "lecture.mp4")
    return folder / "lecture.mp4"


@pytest.fixture(scope="session")
def course(tmp_path_factory, migrated, lecture):
    """A finished job with every kind of output, on a service that has a key."""
    folder = tmp_path_factory.mktemp("course")
    with Cluster(folder, template=migrated) as cluster, httpx.Client(timeout=TIMEOUT) as viewer:
        service = cluster.serve(api_key="secret", segment_delivery="nginx")
        job = service.complete(service.submit(lecture, payload={"outputs": OUTPUTS}))
        route = f"/api/jobs/{job['id']}"
        archive = zipfile.ZipFile(io.BytesIO(service.http.get(f"{route}/download/zip").content))
        yield SimpleNamespace(
            cluster=cluster,
            service=service,
            job=job,
            route=route,
            files={path: archive.read(path) for path in archive.namelist()},
            link=lambda **body: service.call("POST", f"{route}/links", 201, json=body),
            get=viewer.get,
        )
