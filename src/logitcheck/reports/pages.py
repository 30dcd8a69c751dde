"""Render the HTML templates. Every value is escaped unless a template says otherwise."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from logitcheck.reports.text import printable, printable_lines


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("logitcheck.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["lines"] = lambda text: "\n".join(printable_lines(text))
    environment.filters["commas"] = "{:,}".format
    return environment.get_template(template).render(values)
