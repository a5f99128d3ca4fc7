"""An operator's presets."""

import msgspec
import pytest

from transcoder.domain.errors import SetupError
from transcoder.jobtypes.transcode import Settings, job_type
from transcoder.plugin import Host

ACCENTED = '\n[a]\ndescription = "Vidéo"\noutputs = [{kind = "video"}]\n'


def load(tmp_path, text):
    (tmp_path / "presets.toml").write_text(text, encoding="utf-8")
    return job_type(Settings(presets_file=str(tmp_path / "presets.toml")), Host(None, tmp_path, 1))


def test_a_preset_is_spelled_out_and_the_request_wins(tmp_path):
    text = '\ufeff[talk]\nspeed = "small"\nloudness = -16\n'
    text += 'outputs = [{kind = "audio", codec = "opus"}]'
    transcode = load(tmp_path, text)
    payload = transcode.accept(
        msgspec.convert({"preset": "talk", "speed": "fast"}, transcode.payload)
    )
    assert (payload.speed, payload.loudness, payload.outputs[0].codec) == ("fast", -16, "opus")
    assert list(transcode.needs(payload)) == ["encoder:libopus"]
    assert {"720p", "stream", "talk"} <= {preset.name for preset in transcode.presets}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[a]\noutputs = [{kind = "video", codec = "divx"}]', "`a.outputs[0].codec`"),
        ('[a]\noutputs = [{kind = "video", container = "webm"}]', "`a.outputs[0].container`"),
        (
            '[a]\noutputs = [{kind = "video"}]\nsped = "fast"',
            "`a.sped` is an unknown field. Did you mean `speed`?",
        ),
        ("[a]\noutputs = []", "`a.outputs`"),
        ("[a]", "`a.outputs` is missing"),
        ('["a b"]\noutputs = [{kind = "video"}]', "`a b.name`"),
        ("a = 1", "`a` must be a table"),
        ("[a", "end of document"),
        ('{"a": {}}', "must be TOML"),
    ],
)
def test_a_bad_file_stops_the_start_and_names_the_key(tmp_path, text, named):
    with pytest.raises(SetupError) as caught:
        load(tmp_path, text)
    assert named in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"absent\.toml"):
        job_type(Settings(presets_file=str(tmp_path / "absent.toml")), Host(None, tmp_path, 1))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_is_read_as_any_editor_saves_it(tmp_path, encoding, newline):
    path = tmp_path / "presets.toml"
    path.write_text(ACCENTED, encoding, newline=newline)

    transcode = job_type(Settings(presets_file=str(path)), Host(None, tmp_path, 1))

    assert transcode.presets[-1].description == "Vidéo"


def test_a_file_in_a_code_page_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "presets.toml").write_text(ACCENTED, "cp1252")
    with pytest.raises(SetupError, match="as UTF-8"):
        job_type(Settings(presets_file=str(tmp_path / "presets.toml")), Host(None, tmp_path, 1))
