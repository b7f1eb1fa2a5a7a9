"""The templates, and the address of the files that they load."""

import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dbtol import wording
from dbtol.web import dates, highlighting, markup

STATIC_FOLDER = Path(__file__).parent / "static"
_CONTENT = b"".join(path.read_bytes() for path in sorted(STATIC_FOLDER.rglob("*.*")))
# The address changes with the content, so a browser keeps the files and never asks again.
STATIC_URL = f"/static/{hashlib.sha256(_CONTENT).hexdigest()[:10]}"

templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["static"] = STATIC_URL
templates.tests["safe_link"] = markup.is_safe_link
_FILTERS = (
    dates.ago,
    dates.day,
    highlighting.highlighted,
    markup.as_text,
    markup.markdown,
    markup.with_code,
    wording.amount,
    wording.counted,
    wording.duration,
    wording.figure,
    wording.number,
    wording.percent,
    wording.plural,
    wording.sentence,
    wording.words,
)
templates.filters.update({function.__name__: function for function in _FILTERS})


def compile_templates() -> None:
    """So that no page is slow the first time."""
    for name in templates.list_templates():
        templates.get_template(name)
