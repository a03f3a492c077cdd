"""Fill a page. Every value is escaped, since much of it is text that a model wrote."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def short(name: str) -> str:
    """A page gets passed around, and a path says more about its owner than about the work."""
    return Path(name).name if Path(name).is_absolute() else name


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("radio_assets.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["short"] = short
    return environment.get_template(template).render(zip=zip, **values)
