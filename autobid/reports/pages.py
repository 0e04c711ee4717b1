"""Self-contained HTML pages. Every template escapes what it is given, and extends `base.html`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

environment = Environment(
    loader=PackageLoader("autobid.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Section:
    """A heading, then whichever parts are given. `figures` and each of `rows` map a label to its text."""

    heading: str = ""
    text: str = ""
    figures: Mapping[str, str] = field(default_factory=dict)
    charts: Sequence[Markup] = ()
    rows: Sequence[Mapping[str, str]] = ()


def render(template: str, **context: object) -> str:
    return environment.get_template(template).render(context)


def page(
    title: str,
    sections: Sequence[Section],
    subtitle: str = "",
    notes: Sequence[str] = (),
) -> str:
    """A whole page, for results that need no template of their own. `notes` are caveats, shown first."""
    return render(
        "page.html", title=title, subtitle=subtitle, notes=notes, sections=sections
    )
