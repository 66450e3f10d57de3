"""Draws the ratios to the best peer: a row for each family, and a dot for each case."""

from __future__ import annotations

from html import escape
from math import log2
from statistics import median

from suite.cases import Case
from suite.report import groups, ratios
from suite.results import Results

COLOURS = ["#c2185b", "#1565c0"]  # of Weft, and of Weft with the shared heap
LEFT, TOP, LANE, GAP, OCTAVE = 190, 78, 16, 10, 96  # pixels
LEAST, MOST = -4, 2  # powers of two; what lies beyond is drawn at the edge
GOLDEN = 0.618034  # spreads a lane's dots evenly


def across(ratio: float) -> float:
    return LEFT + (min(max(log2(ratio), LEAST), MOST) - LEAST) * OCTAVE


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def lane(found: list[float], top: int, colour: str) -> list[str]:
    """The cases' dots, a bar at their median, and its value."""
    dots = "".join(
        f"M{across(ratio):.0f} {top + 3 + i * GOLDEN % 1 * (LANE - 6):.0f}h0"
        for i, ratio in enumerate(found)
    )
    round_ends = 'stroke-width="4" stroke-linecap="round" opacity="0.45"'
    return [
        f'<path d="{dots}" stroke="{colour}" {round_ends}/>',
        f'<path d="M{across(median(found)):.0f} {top}v{LANE}" stroke="#000" stroke-width="3"/>',
        text(across(2**MOST) + 45, top + LANE - 4, f"{median(found):.2f}", colour=colour),
    ]


def draw(results: Results, cases: list[Case]) -> str:
    colours = dict(zip(results.wefts(), COLOURS, strict=False))
    rows, row_height = groups(cases), LANE * len(colours) + GAP
    width, bottom = across(2**MOST) + 90, TOP + row_height * len(rows)
    title = "Time over the best of MPICH, Open MPI and Intel MPI, case by case: left is faster"
    parts = [text(width / 2, 22, title), text(across(2**MOST) + 45, TOP - 10, "Median")]
    for i, (name, colour) in enumerate(colours.items()):
        parts.append(text(LEFT + 170 + 90 * i, 48, f"● {name}", "start", colour))
    for power in range(LEAST, MOST + 1):
        x, shade = across(2**power), "#ddd" if power else "#555"
        parts.append(f'<path d="M{x} {TOP - 8}V{bottom - 4}" stroke="{shade}"/>')
        parts.append(text(x, bottom + 12, f"{2**power}" if power >= 0 else f"1/{2**-power}"))
    for row, (label, members) in enumerate(rows.items()):
        top = TOP + row_height * row
        middle = top + (row_height - GAP) / 2 + 4
        parts.append(text(LEFT - 14, middle, f"{label} ({len(members)})", "end"))
        for i, (name, colour) in enumerate(colours.items()):
            if found := ratios(results, members, name):
                parts += lane(found, top + LANE * i, colour)
    size = f'width="{width:.0f}" height="{bottom + 24}"'
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
