"""Users' names in a figure, whatever their script: never as empty boxes."""

from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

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
