"""The served pages' templates. They build on those of the reports, and so look the same."""

from autobid.reports.pages import template_environment

_environment = template_environment("autobid.web")


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(values)
