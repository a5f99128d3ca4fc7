"""Makes one 1080p30 input for each kind of footage, for the `clips` row and the sweep.

    python -m benchmarks.encoding.footage FOLDER CLIP...

Each CLIP is scaled up with light grain, at a phone's bit rate. Four more are made: screen text,
flat animation, the last CLIP with heavy grain, and the first as a dark scene.
"""

import argparse
import inspect
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from benchmarks.encoding.measures import timed_ffmpeg

SECONDS = 5
UPSCALE = "fps=30,scale=1920:1080:flags=lanczos,setsar=1,format=yuv420p"
CAMERA, SCREEN = ("-b:v", "12M"), ("-crf", "16")


def page_of_code(path):
    page = Image.new("RGB", (1920, 2400), "#fafafa")
    draw, font, pick = ImageDraw.Draw(page), ImageFont.load_default(22), random.Random(1).choice
    for at, line in enumerate(inspect.getsource(argparse).splitlines()[200:360]):
        place = (40 + 960 * (at // 80), 30 * (at % 80))
        draw.text(place, line, pick(("#111", "#111", "#05a", "#a21")), font)
    page.save(path)


def flat_shapes(path):
    sheet = Image.new("RGB", (2600, 1500), "#9cd3f0")
    draw, number = ImageDraw.Draw(sheet), random.Random(2).randrange
    for _ in range(150):
        x, y, colour = number(2500), number(1400), (number(256), number(256), number(256))
        draw.ellipse((x, y, x + number(60, 400), y + number(60, 400)), colour, "black", 5)
    sheet.save(path)


def kinds(folder, clips):
    """The name, input options, filters and rate control of each."""
    for clip in clips:
        yield clip.stem.partition("_")[0], ("-i", clip), f"{UPSCALE},noise=alls=3:allf=t", CAMERA
    yield "grain", ("-i", clips[-1]), f"{UPSCALE},noise=c0s=10:allf=t", CAMERA
    dim = "lutyuv=y=16+(val-16)/4:u=128+(val-128)/3:v=128+(val-128)/3,noise=alls=4:allf=t"
    yield "dark", ("-i", clips[0]), f"{UPSCALE},{dim}", CAMERA
    page_of_code(page := folder / "page.png")
    flat_shapes(shapes := folder / "shapes.png")
    still = "format=yuv420p,loop=-1:1,settb=1/30,setpts=N,fps=30"
    # It scrolls for half of each second.
    scroll = "crop=1920:1080:0:'400*(floor(t)/2+min(mod(t,1),0.5))'"
    yield "text", ("-i", page), f"{still},{scroll}", SCREEN
    # A figure that turns in front of a pan, at 15 drawings a second.
    figure = "crop=500:500,fps=15,rotate=t"
    pan = f"split[a][b];[a]crop=1920:1080:120*t:60*t[c];[b]{figure}[d];[c][d]overlay=200*t:300"
    yield "cartoon", ("-i", shapes), f"{still},{pan}", SCREEN


def main(folder, *clips):
    Path(folder).mkdir(exist_ok=True)
    for name, source, filters, rate in kinds(Path(folder), [Path(clip) for clip in clips]):
        timed_ffmpeg(
            *(*source, "-f", "lavfi", "-i", "anoisesrc=c=pink:a=0.1:r=48000:seed=1", "-t", SECONDS),
            *("-vf", filters, "-map", "0:v:0", "-map", "1", "-c:v", "libx264", "-g", "30"),
            *("-preset", "veryfast", *rate, "-c:a", "aac", "-ac", "2", Path(folder, f"{name}.mp4")),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
