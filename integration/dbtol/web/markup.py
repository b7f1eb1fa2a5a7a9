"""Users' text as HTML in which it stays text."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

# Most descriptions are such a sentence, in which Markdown finds nothing. Parsing them took a tenth of an export.
_PLAIN_SENTENCE = re.compile(r"[A-Za-z][A-Za-z0-9 ,.'()-]*(?<! )")
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Punctuation after it belongs to the sentence, and a bracket is its own only as one of a pair.
_BARE_LINK = re.compile(r"""(\bhttps?://(?:[^\s<>"()]|\([^\s<>"()]*\))+(?<![.,;:!?'\]]))""", re.IGNORECASE)


def is_safe_link(url: str) -> bool:
    return _SAFE_LINK.match(url) is not None


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_safe_link(url)


# An image would tell another server who reads the page. Without the rule, it becomes a link.
_MARKDOWN = _Markdown("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


@lru_cache(1024)
def markdown(text: str) -> Markup:
    if _PLAIN_SENTENCE.fullmatch(text):
        return Markup(f"<p>{text}</p>")
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        # A table's alignment comes as an inline style, which the content security policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        token.children = token.children and list(_with_bare_links(token.children))
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}).rstrip())


def _with_bare_links(tokens: list[Token]) -> Iterator[Token]:
    is_in_link = False
    for token in tokens:
        is_in_link = {"link_open": True, "link_close": False}.get(token.type, is_in_link)
        if token.type != "text" or is_in_link:
            yield token
            continue
        for index, part in enumerate(_BARE_LINK.split(token.content)):
            text = Token("text", "", 0, content=part)
            if index % 2:
                yield from (Token("link_open", "a", 1, {"href": part}), text, Token("link_close", "a", -1))
            else:
                yield text


def with_code(message: str) -> Markup:
    """Our own messages put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def as_text(value: object) -> str:
    """A value of `meta` or `config`."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
