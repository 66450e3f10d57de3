"""Draws each MPI's time in each case, as a multiple of the best peer's."""

from __future__ import annotations

from html import escape
from math import log2

from compare import Results, like_medians

COLOURS = {"Weft": "#c2185b", "MPICH": "#1565c0", "Open MPI": "#2e7d32", "Intel MPI": "#ef8f00"}
LEFT, TOP, ROW, OCTAVE = 210, 64, 20, 64  # pixels
LEAST, MOST = -4, 4  # powers of two; what lies beyond is drawn at the edge, and hollow


def across(ratio: float) -> float:
    return LEFT + (min(max(log2(ratio), LEAST), MOST) - LEAST) * OCTAVE


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return (
        f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
    )


def dot(ratio: float, y: int, name: str) -> str:
    colour = COLOURS[name]
    fill = colour if LEAST <= log2(ratio) <= MOST else "#fff"
    size = 6 if name == "Weft" else 4
    return f'<circle cx="{across(ratio):.1f}" cy="{y}" r="{size}" fill="{fill}" stroke="{colour}"/>'


def label(case: str) -> str:
    kind, _, rest = case.partition(":")
    size, space, note = rest.partition(" ")
    if not size:
        return kind
    power = (int(size).bit_length() - 1) // 10
    return f"{kind}, {int(size) >> 10 * power} {('B', 'KiB', 'MiB')[power]}{space}{note}"


def draw(results: Results) -> str:
    """Each MPI stands for the best of its variants."""
    width, bottom = across(2**MOST) + 30, TOP + ROW * len(results)
    parts = [text(width / 2, 20, "Time on one host, over the best peer's: left is faster")]
    for i, (name, colour) in enumerate(COLOURS.items()):
        parts.append(text(LEFT + 60 + 110 * i, 44, f"● {name}", "start", colour))
    for power in range(LEAST, MOST + 1):
        x, shade = across(2**power), "#ddd" if power else "#555"
        parts.append(f'<path d="M{x} {TOP - 10}V{bottom - 8}" stroke="{shade}"/>')
        parts.append(text(x, bottom + 8, f"{2**power}" if power >= 0 else f"1/{2**-power}"))
    for row, (case, samples) in enumerate(results.items()):
        y, medians = TOP + ROW * row, like_medians(samples)[1]
        times = {
            name: min(value for variant, value in medians.items() if variant.startswith(name))
            for name in reversed(COLOURS)
        }
        best = min(value for name, value in times.items() if name != "Weft")
        parts.append(text(LEFT - 16, y + 4, label(case), "end"))
        parts += [dot(value / best, y, name) for name, value in times.items()]
    size = f'width="{width}" height="{bottom + 20}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
