"""Captions from speech, with the smallest real model."""

import json
from dataclasses import replace

import pysubs2
import pytest

from tests.support import hls, speech
from tests.support.clips import make_clip, run_ffmpeg
from tests.support.driver import Driver
from transcoder.domain.errors import AttemptFailed
from transcoder.media.text import webvtt

HLS = {"kind": "hls", "resolutions": [64], "segmentSeconds": 10}
ENGLISH = {"kind": "transcript", "language": "en"}
# Plucked notes with harmonics over a drum, and then silence.
MUSIC = (
    "aevalsrc='lt(t,12)*(st(0,220*pow(2,mod(floor(3*t)*5,12)/12))*0+exp(-4*mod(t,1/3))*"
    "(sin(2*PI*ld(0)*t)+sin(4*PI*ld(0)*t)/2+sin(6*PI*ld(0)*t)/3)/4"
    "+exp(-30*mod(t,0.5))*(random(1)-0.5)/2)':s=16000:d=26"
)


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return speech.talk_video(tmp_path_factory.mktemp("talk") / "talk.mp4")


@pytest.fixture
def transcribe(driver):
    return driver(speech_model=speech.model_folder()).run


def cues_of(path):
    return list(webvtt.read(path.read_text()))


def assert_follows(cues, words, origin=0):
    said, heard = " ".join(text for text, _ in words), " ".join(cue.text for cue in cues)
    assert speech.compare(said, heard).wer < 0.15, heard
    for _, start in words:
        assert start is None or min(abs(cue.start + origin - start) for cue in cues) < 0.3, cues


async def test_speech_becomes_a_track_of_the_stream_and_four_files(transcribe, talk):
    run = await transcribe(talk, outputs=[HLS, {"kind": "transcript"}])

    entry, cues = run.output("transcript"), cues_of(run.file("transcript"))
    assert_follows(cues, speech.talk().words)
    assert any(cue.start < 24 < cue.end for cue in cues)
    assert (run.tasks.count("speech"), run.result["warnings"]) == (3, ())
    assert (entry["language"], entry["cues"]) == ("en", len(cues))

    text = " ".join(cue.text for cue in cues).split()
    srt = pysubs2.load(run.folder / entry["srtPath"])
    assert [(e.start / 1000, e.plaintext) for e in srt] == [(c.start, c.text) for c in cues]
    assert (run.folder / entry["textPath"]).read_text().split() == text
    document = json.loads((run.folder / entry["wordsPath"]).read_text())
    assert [word["word"] for word in document["words"]] == text
    assert {cue["start"] for cue in document["cues"]} <= {w["start"] for w in document["words"]}

    first = next(each for each in run.early_playlists if each)
    (early,) = hls.renditions(first["hls/master.m3u8"], "SUBTITLES")
    (final,) = hls.renditions(run.file("hls").read_text(), "SUBTITLES")
    assert (final["NAME"], final["LANGUAGE"]) == ("English (auto-generated)", "en")
    playlist = (run.folder / "hls" / final["URI"]).read_text()
    assert playlist == first[f"hls/{early['URI']}"]
    segments = [run.folder / "hls" / name for name, _ in hls.segments(playlist)]
    assert [cue for path in segments for cue in cues_of(path)] == cues


async def test_it_follows_a_trim_and_hears_a_faint_second_track(transcribe, talk, tmp_path):
    run_ffmpeg(
        "-f lavfi -i anullsrc=d=40 -i", talk, "-map 0 -map 1:a -t 40 -filter:a:1 volume=-40dB",
        "-c:a flac -metadata:s:a:0 language=fre -metadata:s:a:1 language=eng", tmp_path / "in.mka",
    )  # fmt: skip
    run = await transcribe(tmp_path / "in.mka", outputs=[ENGLISH], trim={"start": 15, "end": 35})
    assert_follows(cues_of(run.file()), speech.talk().words[7:], origin=15)


async def test_it_follows_clips(transcribe, talk):
    run = await transcribe(talk, outputs=[ENGLISH], clips=[{"start": 16, "end": 32}, {"end": 5}])
    words = speech.talk().words
    greeting = [(text, start and start + 32) for text, start in words[:7]]
    assert_follows(cues_of(run.file()), [*words[7:], *greeting], origin=16)


async def test_audio_that_cannot_be_seeked_is_decoded_once(transcribe, talk, tmp_path):
    run_ffmpeg("-i", talk, "-vn -t 32 -c:a wmav2 -ar 44100", tmp_path / "in.wma")
    run = await transcribe(tmp_path / "in.wma", outputs=[ENGLISH])
    assert_follows(cues_of(run.file()), speech.talk().words)


async def test_a_vocabulary_gives_names_their_spelling(transcribe, tmp_path):
    clip = speech.speak(0.5, "Our next guest is Catherine Mayer from the bakery.", 0.5)
    outputs = [ENGLISH, ENGLISH | {"name": "helped", "vocabulary": ["Kathryn Maier", "bakery"]}]
    run = await transcribe(clip.save(tmp_path / "in.wav"), outputs=outputs)
    texts = [(run.folder / f"{name}.txt").read_text() for name in ("transcript", "helped")]
    assert ["Kathryn Maier" in text for text in texts] == [False, True], texts


async def test_music_and_silence_give_a_warning_and_no_track(transcribe, tmp_path):
    run_ffmpeg("-f lavfi -i", MUSIC, tmp_path / "in.wav")
    run = await transcribe(tmp_path / "in.wav", outputs=[HLS, {"kind": "transcript"}])

    assert [entry["kind"] for entry in run.result["outputs"]] == ["hls"]
    assert run.result["warnings"] == ("No speech was found, so transcript was left out.",)
    assert "SUBTITLES" not in run.file("hls").read_text()
    # A player that read the first master playlist still finds all that it listed.
    first = next(each for each in run.early_playlists if each)
    (listed,) = hls.renditions(first["hls/master.m3u8"], "SUBTITLES")
    segments = hls.segments((run.folder / "hls" / listed["URI"]).read_text())
    assert [(run.folder / "hls" / name).read_text() for name, _ in segments] == ["WEBVTT\n"] * 2


async def test_a_video_with_no_audio_needs_no_model(driver, tmp_path):
    clip = make_clip(tmp_path / "in.mp4", 1, "96x54", audio=False)
    run = await driver(speech_model="/no/such/folder").run(clip, outputs=[HLS, ENGLISH])
    assert run.result["warnings"] == ("The file has no audio, so transcript was left out.",)
    assert not any("SUBTITLES" in str(each) for each in run.early_playlists)


async def test_nothing_is_downloaded_where_that_is_forbidden(tmp_path, small_clip, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # In case the guard fails.
    driver = Driver(tmp_path)
    driver.host = replace(driver.host, may_download=False)
    with pytest.raises(AttemptFailed, match="TRANSCODER_AUTO_INSTALL is off"):
        await driver.run(small_clip, outputs=[ENGLISH])


async def test_a_folder_with_no_model_is_named_without_its_path(driver, small_clip, tmp_path):
    with pytest.raises(AttemptFailed, match="model models is no folder with") as failure:
        await driver(speech_model=str(tmp_path / "models")).run(small_clip, outputs=[ENGLISH])
    assert failure.value.code == "model_unavailable"


async def test_a_failed_transcript_is_left_out_unless_it_is_burnt_in(driver, small_clip, tmp_path):
    failing, transcript = driver(speech_model=str(tmp_path / "models")), {"kind": "transcript"}
    run = await failing.run(small_clip, outputs=[HLS, transcript])

    assert "model models is no folder with" in run.result["warnings"][-1]
    first = next(each for each in run.early_playlists if each)
    (listed,) = hls.renditions(first["hls/master.m3u8"], "SUBTITLES")
    ((name, _),) = hls.segments((run.folder / "hls" / listed["URI"]).read_text())
    assert (run.folder / "hls" / name).read_text() == "WEBVTT\n"

    burnt = {"kind": "video", "resolution": 64, "burnSubtitles": "transcript"}
    with pytest.raises(AttemptFailed, match="is no folder with"):
        await failing.run(small_clip, outputs=[HLS, transcript, burnt])
