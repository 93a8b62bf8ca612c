"""Users' names in a figure, whatever their script: never as empty boxes, nor wider than their room."""

import textwrap
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

# matplotlib ships the first. The others hold Chinese, Japanese and Korean on Linux, macOS and Windows.
_WANTED = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
)
FAMILIES = [name for name in _WANTED if name in fontManager.get_font_names()]


@cache
def _drawable(character: str) -> str:
    if character == "\n" or any(get_font(findfont(name)).get_char_index(ord(character)) for name in FAMILIES):
        return character
    return f"(U+{ord(character):04X})"


def drawable(text: str) -> str:
    """A character that no font of `FAMILIES` has becomes its code point, as in the LaTeX tables."""
    return "".join(map(_drawable, text))


def legible(figure: Figure) -> Figure:
    for text in figure.findobj(Text):
        text.set(text=drawable(text.get_text()), fontfamily=FAMILIES)
    return figure


def inches_of(text: str) -> float:
    sizes = (
        text_to_path.get_text_width_height_descent(line, FontProperties(), False) for line in text.split("\n")
    )
    return max(width for width, _, _ in sizes) / 72


def wrapped(text: str, inches: float, lines: int = 2) -> str:
    """Measured, since a Chinese character is twice as wide as a letter."""
    tries = (textwrap.fill(text, count, max_lines=lines, placeholder="…") for count in range(30, 1, -1))
    return next(each for each in tries if inches_of(each) <= inches)


def clipped(text: str, inches: float) -> str:
    """On one line, and cut short if it is wider than `inches`."""
    tries = (text[:count] + "…" * (count < len(text)) for count in range(min(len(text), 40), -1, -1))
    return next(each for each in tries if inches_of(each) <= inches)
