"""Self-contained HTML pages. Every template escapes what it is given, and extends `base.html`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def template_environment(*packages: str) -> Environment:
    """For the templates of these packages, which can build on the ones here."""
    loaders = [PackageLoader(name) for name in (*packages, "autobid.reports")]
    return Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


_environment = template_environment()


@dataclass(frozen=True)
class Section:
    """A heading, then the parts that are given. `figures` and each row map a label to its text."""

    heading: str = ""
    text: str = ""
    figures: Mapping[str, str] = field(default_factory=dict)
    charts: Sequence[Markup] = ()
    rows: Sequence[Mapping[str, str]] = ()


def page(
    title: str,
    sections: Sequence[Section],
    subtitle: str = "",
    notes: Sequence[str] = (),
) -> str:
    """A whole page. `notes` are caveats, shown first."""
    return _environment.get_template("page.html").render(
        title=title, subtitle=subtitle, notes=notes, sections=sections
    )
