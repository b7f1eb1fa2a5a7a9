"""Takes out of the templates what a browser does not need, as they are compiled. Users' text never passes here."""

import re
from collections.abc import Iterator

from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

_BLOCK = "(?:body|dd|details|div|dl|dt|h[1-3]|head|header|li|main|nav|p|section|table|tbody|td|th|thead|tr|ul)"
_SPACE_BESIDE_BLOCK = re.compile(rf"\s+(?=</?{_BLOCK}\b)|(</?{_BLOCK}\b[^<>]*>)\s+")
_INDENTED = re.compile(r"\s*\n\s*")
# HTML ends these where the next begins, or where their list or table ends.
_OPTIONAL_END = re.compile(r"</(?:dd|dt|li|tbody|td|th|thead|tr)>")


class CompactMarkup(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == "data":
                text = _INDENTED.sub("\n", _SPACE_BESIDE_BLOCK.sub(r"\1", token.value))
                yield token._replace(value=_OPTIONAL_END.sub("", text))
            else:
                yield token
