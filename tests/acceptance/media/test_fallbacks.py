"""A fallback redoes the output that needs it, and no other."""

from tests.support.clips import make_clip
from tests.support.service import until
from tests.support.wrappers import wrapper

# The first try at the MP4 ignores its bit rate. The second waits until the test has looked.
_MISS_ONCE = """
if 'libx264' in args and '-crf' in args:
    print(sum('scenecut=0' in word for word in args), file=open('{folder}/rungs', 'a'), flush=True)
    if any('scenecut=0' in word for word in args):
        args = [('1' if args[at - 1] == '-crf' else word) for at, word in enumerate(args)]
        caps = ('-maxrate', '-bufsize')
        args = [('160k' if args[at - 1] in caps else word) for at, word in enumerate(args)]
    else:
        open('{folder}/again', 'w').close()
        while not os.path.exists('{folder}/go'):
            time.sleep(0.02)
"""


def test_a_video_over_max_bytes_leaves_the_stream_playing(cluster, tmp_path):
    ffmpeg = wrapper(tmp_path / "ffmpeg", _MISS_ONCE.format(folder=tmp_path))
    service = cluster.serve(ffmpeg=ffmpeg, chunk_seconds=4)
    clip = make_clip(tmp_path / "in.mp4", 12, "160x90")
    outputs = [{"kind": "hls", "segmentSeconds": 2}, {"kind": "video", "maxBytes": 150_000}]
    job = service.submit(clip, payload={"outputs": outputs})

    def segments():
        paths = (f"hls/{track}/{n:05}.m4s" for track in ("160x90", "audio-1") for n in range(1, 7))
        replies = [service.http.get(f"/api/jobs/{job['id']}/files/{path}") for path in paths]
        return [reply.status_code == 200 and reply.headers["ETag"] for reply in replies]

    def tracks():
        return service.call("GET", f"/api/jobs/{job['id']}/tracks")["items"]

    with service.events(job) as states:
        until((tmp_path / "again").exists, "the second try")
        until(lambda: all(track["encoded"][0][1] > 11.9 for track in tracks()), "the audio")
        assert all(segments())
        assert service.http.get(service.job(job)["playbackUrl"]).status_code == 200
        before, runs = segments(), (tmp_path / "rungs").read_text().split().count("1")
        (tmp_path / "go").touch()
        seen = [*states]

    playable = [state["playable"] for state in seen]
    assert playable == sorted(playable)
    assert (seen[-1]["status"], seen[-1]["retryCount"]) == ("COMPLETED", 0)
    assert seen[-1]["result"]["outputs"][1]["bytes"] <= 150_000
    assert segments() == before
    assert (tmp_path / "rungs").read_text().split().count("1") == runs == 6  # With the init.
