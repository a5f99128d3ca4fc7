"""Draws the speed-ups in docs/performance.md's table: `python -m benchmarks.encoding.chart`."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
ROW = re.compile(r"^\| `\w+` \| ([^|]+?) \| \*\*([\d.]+)x as fast\*\*", re.MULTILINE)
LEFT, WIDTH, STEP, TOP = 20, 560, 52, 64


def draw(rows):
    most = 1.3 * max(float(measured) for _, measured in rows)

    def x(ratio):
        return round(LEFT + WIDTH * math.log(float(ratio)) / math.log(most), 1)

    height = TOP + STEP * len(rows)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" role="img"'
    yield '  font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">'
    yield f'<title>Measured speed-ups</title><rect width="640" height="{height}" fill="#fff"/>'
    yield f'<text x="{LEFT}" y="28" font-weight="600">Times as fast (log scale from 1x)</text>'
    for at, (name, measured) in enumerate(rows):
        y = TOP + STEP * at
        yield f'<text x="{LEFT}" y="{y}">{escape(name.replace("`", ""))}</text>'
        yield f'<path d="M{LEFT} {y + 17}H{x(measured)}" stroke="#2f6fde" stroke-width="18"/>'
        yield f'<text x="{x(measured) + 8}" y="{y + 22}">{measured}x</text>'
    yield "</svg>\n"


if __name__ == "__main__":
    rows = ROW.findall((DOCS / "performance.md").read_text())
    (DOCS / "performance.svg").write_text("\n".join(draw(rows)))
