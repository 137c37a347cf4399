"""Renders HTML and JSON files outside a Flask request."""

from importlib.resources import files

import jinja2
import msgspec


def render_standalone(template: str, **context: object) -> str:
    jinja = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.do"])
    jinja.loader = jinja2.FileSystemLoader(str(files("forewarn.templates")))
    jinja.filters["readable_json"] = format_indented_json
    return jinja.get_template(template).render(context)


def format_indented_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"
