#!/usr/bin/env python3
"""Draws the speed-ups in the output of compare.py: chart.py < docs/performance.md > docs/speed.svg"""

import re
import sys
from html import escape

# A title, the three servers' times, perhaps a cell for the floor, the spread and the speed-up.
SPEED_ROW = re.compile(r"^\| ([^|]+) \|(?: [\d,]+ \|){3}(?:[ \d,]+\|)? \d+% \| ([\d.]+)x \|", re.MULTILINE)
TEXT = 'font-family="sans-serif" font-size="12" fill="#222"'
LABEL_WIDTH, BARS_WIDTH, ROW_HEIGHT, TOP = 330, 400, 20, 44


def draw(speed_ups: list[tuple[str, float]]) -> str:
    scale = BARS_WIDTH / max(1.0, *(ratio for _, ratio in speed_ups))
    width, bottom, level = LABEL_WIDTH + BARS_WIDTH + 60, TOP + ROW_HEIGHT * len(speed_ups), LABEL_WIDTH + scale
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 26}" width="{width}" {TEXT}>',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="24" font-size="14" font-weight="bold">Requests per second of server CPU time</text>',
    ]
    for index, (title, ratio) in enumerate(speed_ups):
        y, length = TOP + index * ROW_HEIGHT, ratio * scale
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 12}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{length:.1f}" height="15" fill="#b5482a"/>',
            f'<text x="{max(level, LABEL_WIDTH + length) + 6:.1f}" y="{y + 12}">{ratio:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{level:.1f} {TOP - 6}V{bottom + 2}" stroke="#222" stroke-dasharray="4 3"/>',
        f'<text x="{level:.1f}" y="{bottom + 16}" text-anchor="middle">the better of Redis and Valkey</text>',
        "</svg>",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    rows = [(title, float(ratio)) for title, ratio in SPEED_ROW.findall(sys.stdin.read())]
    if not rows:
        sys.exit("error: standard input holds no table of speed-ups")
    print(draw(rows))
