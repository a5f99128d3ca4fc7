"""Reads HLS playlists, and holds a finished stream to RFC 8216 and to its real media."""

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from urllib.parse import urljoin

import httpx
import m3u8
import pytest

from tests.support.clips import probe
from tests.support.service import until


def attributes(line):
    pairs = re.findall(r'([A-Z0-9-]+)=("[^"]*"|[^,]*)', line.partition(":")[2])
    return {name: value.strip('"') for name, value in pairs}


def variants(master):
    lines = master.splitlines()
    return [
        attributes(line) | {"URI": lines[at + 1]}
        for at, line in enumerate(lines)
        if line.startswith("#EXT-X-STREAM-INF:")
    ]


def renditions(master, kind):
    found = (attributes(line) for line in master.splitlines() if line.startswith("#EXT-X-MEDIA:"))
    return [each for each in found if each["TYPE"] == kind]


def segments(playlist):
    return [(name, float(s)) for s, name in re.findall(r"#EXTINF:([\d.]+),.*\n(.+)", playlist)]


def joined(playlist: Path):
    """A media playlist's header and segments as one file, beside it."""
    names = ["init.mp4", *(name for name, _ in segments(playlist.read_text()))]
    whole = playlist.with_name("whole.mp4")
    whole.write_bytes(b"".join(playlist.with_name(name).read_bytes() for name in names))
    return whole


@dataclass
class Measured:
    track: dict
    target: int
    peak: float
    average: float
    keyframes: list


def measure(playlist: Path):
    text = playlist.read_text()
    assert text.startswith("#EXTM3U\n")
    assert "#EXT-X-PLAYLIST-TYPE:VOD\n" in text
    assert text.endswith("#EXT-X-ENDLIST\n")
    assert int(re.search(r"#EXT-X-VERSION:(\d+)", text)[1]) >= 6  # EXT-X-MAP needs it.
    target = int(re.search(r"#EXT-X-TARGETDURATION:(\d+)", text)[1])
    report = probe(joined(playlist), "-show_packets")
    (track,) = report["streams"]
    tick, packets = Fraction(track["time_base"]), report["packets"]
    step = packets[-1]["duration"]
    assert sorted(packet["pts"] for packet in packets) == [n * step for n in range(len(packets))]

    position, rates, bits = playlist.with_name("init.mp4").stat().st_size, [], 0
    for name, seconds in segments(text):
        size = playlist.with_name(name).stat().st_size
        inside = [packet for packet in packets if position <= int(packet["pos"]) < position + size]
        assert "K" in inside[0]["flags"]
        assert float(len(inside) * step * tick) == pytest.approx(seconds, abs=0.001)
        assert int(seconds + 0.5) <= target
        position, bits = position + size, bits + 8 * size
        rates.append(8 * size / seconds)
    keyframes = [packet["pts"] * tick for packet in packets if "K" in packet["flags"]]
    return Measured(track, target, max(rates), bits / float(len(packets) * step * tick), keyframes)


def assert_conforms(master: Path):
    """Returns what was measured of each variant."""
    text = master.read_text()
    listed = variants(text)
    sounds = [measure(master.parent / each["URI"]) for each in renditions(text, "AUDIO")]
    found = [measure(master.parent / each["URI"]) for each in listed]
    assert len({each.target for each in (*found, *sounds)}) == 1
    for variant, own in zip(listed, found, strict=True):
        assert not re.match(r"/|\w+:", variant["URI"])
        peak = own.peak + max((sound.peak for sound in sounds), default=0)
        average = own.average + max((sound.average for sound in sounds), default=0)
        assert peak <= int(variant["BANDWIDTH"]) <= peak + 2
        assert int(variant["AVERAGE-BANDWIDTH"]) == pytest.approx(average, rel=0.001)
        assert ("AUDIO" in variant) == bool(sounds)
        heard = bool(sounds) or own.track["codec_type"] == "audio"
        assert ("mp4a.40.2" in variant["CODECS"]) == heard
        if own.track["codec_type"] == "video":
            assert variant["RESOLUTION"] == "{width}x{height}".format(**own.track)
            assert variant["FRAME-RATE"] == f"{float(Fraction(own.track['r_frame_rate'])):.3f}"
            assert own.keyframes == found[0].keyframes
        if own.track["codec_name"] == "h264":
            assert re.match(rf"avc1\.64..{own.track['level']:02x}", variant["CODECS"])
    return found


def fetch(client, url):
    """As a player does, it asks again after a 503."""
    reply = until(lambda: (reply := client.get(url)).status_code != 503 and reply, url)
    assert reply.status_code == 200, reply.text
    return reply.content


def download(client, master_url, folder):
    """Copies a stream and its subtitles under `folder`, and returns its master playlist."""

    def save(url):
        path = folder / httpx.URL(url).path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(fetch(client, url))
        return path

    master = save(master_url)
    listed = m3u8.loads(master.read_text())
    for each in (*listed.playlists, *listed.media):
        playlist = m3u8.loads(save(url := urljoin(master_url, each.uri)).read_text())
        for file in (*playlist.segment_map, *playlist.segments):
            save(urljoin(url, file.uri))
    return master
