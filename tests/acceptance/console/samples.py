"""Inputs and jobs for the console to show."""

from PIL import Image, ImageDraw, ImageFont

from tests.support.clips import make_clip, run_ffmpeg


def subtitled_clip(path, seconds, size):
    words = path.with_suffix(".srt")
    words.write_text("1\n00:00:00,000 --> 00:01:00,000\nHello, viewer\n")
    plain = make_clip(path.with_name("plain.mp4"), seconds=seconds, size=size, rate=10)
    run_ffmpeg("-i", plain, "-i", words, "-c copy -metadata:s:s:0 language=eng", path)
    return path


def scan(path, *texts):
    """A page for each text."""
    pages = [Image.new("L", (1000, 400), "white") for _ in texts]
    for page, text in zip(pages, texts, strict=True):
        ImageDraw.Draw(page).text((80, 150), text, font=ImageFont.load_default(44))
    pages[0].save(path, save_all=True, append_images=pages[1:], resolution=200)
    return path


def scripted(service, external_id=None, **script):
    return service.submit(jobType="scripted", payload=script, externalId=external_id, maxRetries=1)


def dead_letter(service, cause, external_id=None):
    """It fails for as long as the file `cause` exists."""
    cause.touch()
    job = service.wait(scripted(service, external_id, fail_while=str(cause)))
    assert job["status"] == "DEAD_LETTER"
    return job


def film(folder, seconds):
    """With English and German audio, French subtitles and two chapters."""
    (words := folder / "words.srt").write_text("1\n00:00:00,000 --> 00:10:00,000\nBonjour\n")
    chapters = ((0, seconds // 2, "Opening"), (seconds // 2, seconds, "Q&A <live>"))
    marks = (f"[CHAPTER]\nTIMEBASE=1/1\nSTART={a}\nEND={b}\ntitle={t}\n" for a, b, t in chapters)
    (metadata := folder / "chapters.txt").write_text(";FFMETADATA1\n" + "".join(marks))
    plain = make_clip(folder / "plain.mp4", seconds=seconds, size="320x180", rate=5)
    run_ffmpeg(
        *("-i", plain, "-i", words, "-i", metadata),
        f"-map 0:v -map 0:a -map 0:a -map 1 -map_chapters 2 -c copy -t {seconds}",
        "-metadata:s:a:0 language=eng -metadata:s:a:1 language=deu",
        "-metadata:s:s:0 language=fra -metadata:s:s:0 title=Français",
        path := folder / "film.mkv",
    )
    return path
