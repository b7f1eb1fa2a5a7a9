"""Code in colours."""

import html
import re

import pytest

from dbtol.web.highlighting import highlighted


@pytest.mark.parametrize(
    ("language", "code", "coloured"),
    [
        ("sql", "SELECT a.end, fromage, t1, 2.5 FROM t", ["SELECT", "2.5", "FROM"]),
        (
            "sql",
            "select 'it''s <b> -- not' as \"from\" -- a 'b\nwhere",
            ["select", "'it'", "'s <b> -- not'", "as", "-- a 'b", "where"],
        ),
        ("sql", "`order` /* never\nclosed & </pre>", ["/* never\nclosed & </pre>"]),
        (
            "sql+jinja",
            "{# it's #}{% if a %}from {{ ref('b') }}",
            ["{# it's #}", "{% if a %}", "from", "{{ ref('b') }}"],
        ),
        (
            "python",
            'def f():  # it\'s\n    return """a "if"\n""", "\\"" or 1',
            ["def", "# it's", "return", '"""a "if"\n"""', '"\\""', "or", "1"],
        ),
        ("diff", "@@ 1 @@\n a - b\n-old\n+new", ["@@ 1 @@", "-old", "+new"]),
        ("text", "select <script>", []),
    ],
)
def test_the_code_stays_as_it_is_and_its_parts_have_colours(language, code, coloured):
    markup = str(highlighted(code, language))
    text = re.sub(r"</?b>|<i class=\w+>|</i>", "", markup)
    assert "<" not in text and html.unescape(text) == code
    assert list(map(html.unescape, re.findall(r"<[bi][^>]*>([^<]*)", markup))) == coloured
