"""The shapes that charts are made of, as SVG markup. All text is escaped."""

from collections.abc import Sequence

from markupsafe import Markup, escape

WIDTH = 560

_LONGEST_LABEL = 32
_LONGEST_TITLE = 72
_LETTER_WIDTH = 7  # on average, at the size of labels


def drawing(title: str, height: float, parts: Sequence[str]) -> Markup:
    heading = escape(_shorten(title, _LONGEST_TITLE))
    return Markup(
        '<svg xmlns="http://www.w3.org/2000/svg" class="chart" '
        f'viewBox="0 0 {WIDTH} {height:.0f}" role="img" aria-label="{escape(title)}" '
        'font-family="system-ui,sans-serif" font-size="12" fill="currentColor">'
        f'<text y="15" font-size="14" font-weight="600">{heading}</text>'
        f"{''.join(parts)}</svg>"
    )


def text(
    x: float, y: float, label: str, anchor: str, longest: int = _LONGEST_LABEL
) -> str:
    if not label:
        return ""
    shown = escape(_shorten(label, longest))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" opacity=".72">{shown}</text>'


def text_width(label: str) -> int:
    return _LETTER_WIDTH * len(_shorten(label, _LONGEST_LABEL))


def rule(x1: float, y1: float, x2: float, y2: float, opacity: float = 0.1) -> str:
    ends = f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}"
    return f'<path d="{ends}" stroke="currentColor" opacity="{opacity}"/>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} rx="1.5" fill="{escape(color)}"/>'


def line(path: str, label: str, color: str, dashed: bool) -> str:
    dashes = ' stroke-dasharray="5 5"' if dashed else ""
    return _stroke(path, label, color, f'stroke-width="1.8"{dashes}', opacity=1)


def dots(path: str, label: str, color: str) -> str:
    """Each dot is a stroke of no length, whose round ends make a circle."""
    return _stroke(path, label, color, 'stroke-width="6"', opacity=0.75)


def _stroke(path: str, label: str, color: str, style: str, opacity: float) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{escape(color)}" {style} '
        f'stroke-linecap="round" stroke-linejoin="round" opacity="{opacity}">'
        f"<title>{escape(label)}</title></path>"
    )


def _shorten(label: str, longest: int) -> str:
    return label if len(label) <= longest else f"{label[: longest - 1]}…"
