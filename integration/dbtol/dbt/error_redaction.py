"""Takes the values of rows and of vars out of an error message.

No database escapes the value that it quotes, so the value may hold quotes, line breaks and the very words that follow
it. Each rule therefore masks from its first opening to its last closing, which also takes one pass over the text.
"""

import re
from collections.abc import Iterator

from dbtol.secrets import MASK

# What RE2 says of a regular expression, which may be made from a column.
_BAD_PATTERN = (
    r"(?:missing|unexpected) [)\]]|(?:invalid|bad|no argument for) (?:escape|repetition|character|perl)[a-z ]{1,20}"
)
# The words before a value, and those after it. Without the latter, the mask goes to the end of the database's message.
_SPANS: tuple[tuple[str, str | None], ...] = (
    (r"Vars supplied to .{1,300}? = (?=\{)", r"(?<=\})(?=\n|$)"),  # dbt, on a missing var
    (r"actual\W{0,9} differs from \W{0,9}expected", None),  # a unit test's diff
    (r"Row data: ", None),  # dbt Core v2, on a bad seed
    # PostgreSQL and Redshift
    (r"[Ff]ailing row contains ", None),
    (
        r"\b[Kk]ey \((?:(?![Kk]ey \().){1,500}?\)=(?=\()",
        r"(?<=\)) (?:already exists|is duplicated|is not present|is still referenced)",
    ),
    (r"syntax error in ts(?:query|vector): |invalid XML \w+\n *DETAIL: +", None),
    # Text that was run as SQL, or read as a type, while the rows were read. Any word of the error may be from it.
    (r'(?s)\A[^"]*(?=".*\n *(?:QUERY: |CONTEXT: +invalid type name ))', None),
    (r"\n *QUERY: +|CONTEXT: +SQL statement ", None),
    (r"JSON data, line \d+: |CONTEXT: +COPY .{1,200}?, line \d+|\n *context: +", None),
    # DuckDB
    (r"Original Line: ?", r"\n *(?:Error when converting column|Expected Number of Columns|Value with unterminated)"),
    (r'(?:[Dd]uplicate|because) key (?=")', r'(?<=") (?:violates|does not exist|is still referenced)'),
    (r'Could not parse string (?=")', r"\n *Error: "),  # It repeats the value above a caret.
    (rf"(?:Invalid Input Error|regular expression): (?:{_BAD_PATTERN}): ", None),  # BigQuery too
    (r"Overflow in \w+ of \S{1,40} |Failed to cast value: ", None),
    # Snowflake
    (r"Row Values: |Error parsing JSON: ", None),
    (r"Failed to cast variant value ", r" to [A-Z_]+\b"),
    # BigQuery, Trino and Databricks
    (r"""(?:Invalid time zone|Time zone not supported): (?!['"])""", None),
    (r"Duplicate map key ", r" was found"),
    # SQL Server and Fabric
    (r"The duplicate key value is |Truncated value: ", None),
    # Oracle
    (r"row with column values ", r" already exists"),
)
# PostgreSQL also looks up names that come from rows, as in a cast to regclass. Such an error points at no line of SQL.
_LOOKED_UP_KINDS = (
    "relation|column|function|type|role|schema|database|collation|configuration|dictionary|parser|language|tablespace"
    "|wrapper|server|publication|extension"
)
# Words that tell the error, then those before the name and after it.
_LOOKUPS: tuple[tuple[str, str, str | None], ...] = (
    (
        '" does not exist',
        rf'(?<!FATAL:  )(?<!FATAL: )\b(?:{_LOOKED_UP_KINDS}) "',
        r'" (?:(?:of relation|for encoding) "[^"\n]{1,200}" )?does not exist',
    ),
    ('" is not available', r'\bextension "', None),
    ('"', r'\b(?:unrecognized [a-z ]{1,30}?:?|is not a valid identifier:) "', '"'),
    ("operator does not exist", r"operator does not exist: (?![\w ]{1,60} [^\w\s]{1,3} \w)", None),
    ("normalization", "invalid normalization form: ", None),
    ("is not a valid encoding name", r"\A *", " is not a valid encoding name"),
)
_WORD = re.compile(r"\w+")
_MADE_BY_DBT = re.compile(r"[\w.]+__dbt_(?:tmp|backup)\d*")
# In an error about a value, BigQuery, Trino and others put it last, without quotes.
_BEFORE_A_BARE_VALUE = (
    r"(?i)\b(?:value|range|overflow|by zero|(?:cast to|range for|invalid) (?:date|time\w{0,9}|[a-z]{0,5}int(?:eger)?)"
    r"""|encoding "\w{1,20}"): (?!['"]|type )"""
)
_NUMBER = re.compile(r"(?i)\b(value:?|cannot cast) -?\d[\w.:+-]*")

_ABOUT_A_VALUE = re.compile(
    r"(?i)\b(?:cast|conver[st]|pars(?:e|ing)\b|malformed|values?\b|out of range|overflow|recognized|literal|duplicate"
    r"|too long|truncat|decode|by zero|illegal|unknown time ?zone|KeyError"
    r"|invalid\b(?! (?:operation|identifier|column|object|argument types)))"
)
# The kinds of error that arise before any row is read.
_KIND = re.compile(r"(?i)\b(\w{1,20}) error\b")
_ABOUT_CODE = frozenset({"binder", "catalog", "compilation", "dependency", "parser", "parsing", "syntax"})
# A quote opens a value, unless it holds a name or a type, or is a driver's wrapping of the whole message.
_QUOTE = re.compile(
    r"""(?i:\b(?:column|table|relation|constraint|index|view|schema|database|function|type|file|field|object|user|role
        |var|macro|model|profile|target|set|near|encoding)[ ])(?:"[^"\n]{1,200}"|'[^'\n]{1,200}')
    | \bto[ ](?:"[A-Z][A-Z\d_(),\[\] ]{1,40}"|'[A-Z][A-Z\d_(),\[\] ]{1,40}')
    | \('\w{5}',[ ]['"] | \bmessage=['"]
    | (?<!\w)(?P<opening>['"])(?!\)$)""",
    re.VERBOSE,
)

_HEADING = re.compile(r"\w+ Error in (?P<kind>\w+) .*\n")
# What follows the database's own words: dbt's pointers to files, and DuckDB's advice on a CSV file.
_FOOTER = re.compile(r" *(?:compiled (?:[Cc]ode|SQL) at \S|\(in \S+:\d+:\d+\)$|--> \S+$|> (?:in|called by) |$)")
_CSV_ADVICE = re.compile(r"\n *(?:Column .{1,200} is being converted as type|Possible fixes:|Possible Solution:)")
_SQL_LINE = re.compile(r"\n *LINE \d+: .*\n *\^")
_SQL_EXCERPT = re.compile(r"\n *(?:LINE \d+: |== SQL .{0,80}==\n)(?P<sql>.*\n *\^+)")
# Colours, and the backtrace that dbt Core v2 adds under RUST_BACKTRACE.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\n {3}0: \S.*(?:\n +(?:\d+: |at ).*)*")


def without_row_values(message: str, sql: str | None = None, *, sql_is_rows: bool = False) -> str:
    """`sql` is the node's. `sql_is_rows` is for a seed or a unit test, whose SQL is made of rows."""
    message = _NOISE.sub("", message).strip()
    heading = _HEADING.match(message)
    sql_is_rows |= bool(heading and heading["kind"] in ("seed", "unit_test"))
    start = heading.end() if heading else 0
    body, footer = _split_footer(message[start:])
    for opening, closing in _SPANS:
        body = _mask_span(body, opening, closing)
    if not _SQL_LINE.search(body):
        body = _mask_looked_up(body, "" if sql_is_rows else sql or "")
    if sql_is_rows or _is_about_a_value(message[:start], body):
        body = _mask_values(body, sql_is_rows)
    return message[:start] + body + footer


def _mask_looked_up(body: str, sql: str) -> str:
    """A name stays if the SQL has it, or dbt made it. Redshift points at no line for any missing table."""
    for marker, opening, closing in _LOOKUPS:
        if marker in body and (span := _span(body, opening, closing)):
            words = set(_WORD.findall(body[span].lower()))
            is_code = words and words <= set(_WORD.findall(sql.lower()))
            if not is_code and not _MADE_BY_DBT.fullmatch(body[span]):
                return body[: span.start] + MASK + body[span.stop :]
    return body


def _split_footer(text: str) -> tuple[str, str]:
    lines = text.split("\n")
    end = len(lines)
    while end > 1 and _FOOTER.match(lines[end - 1]):
        end -= 1
    body = "\n".join(lines[:end])
    return body, text[len(body) :]


def _is_about_a_value(heading: str, body: str) -> bool:
    before_quotes = re.split(r"""['"]""", body, maxsplit=1)[0]
    kinds = _KIND.findall(heading + before_quotes)
    return not (kinds and kinds[-1].lower() in _ABOUT_CODE) and bool(_ABOUT_A_VALUE.search(body))


def _mask_values(body: str, sql_is_rows: bool) -> str:
    """Leaves the database's excerpt of the SQL, which shows where it failed."""
    if "CSV Error" in body and (advice := _last(_CSV_ADVICE.finditer(body))):
        return _mask_words(body[: advice.start()]) + body[advice.start() :]
    if excerpt := _last(_SQL_EXCERPT.finditer(body)):
        sql = MASK if sql_is_rows else excerpt["sql"]
        label = body[excerpt.start() : excerpt.start("sql")]
        return _mask_words(body[: excerpt.start()]) + label + sql + _mask_words(body[excerpt.end() :])
    if sql_is_rows:
        body = _mask_span(body, r"\n *LINE \d+: ", None)
    return _mask_words(body)


def _mask_words(text: str) -> str:
    text = _mask_span(text, _BEFORE_A_BARE_VALUE, None)
    kept, position = [], 0
    # Each turn uses up one kind of quote, so there are two at most.
    while quote := next((each for each in _QUOTE.finditer(text, position) if each["opening"]), None):
        mark = quote["opening"]
        kept.append(text[position : quote.end()] + MASK + mark)
        closing = _last(re.compile(rf"{mark}(?!t\b)").finditer(text, quote.end()))  # not that of "can't"
        position = closing.end() if closing else len(text)
    return _NUMBER.sub(rf"\1 {MASK}", "".join(kept) + text[position:])


def _mask_span(text: str, opening: str, closing: str | None) -> str:
    span = _span(text, opening, closing)
    return text[: span.start] + MASK + text[span.stop :] if span else text


def _span(text: str, opening: str, closing: str | None) -> slice | None:
    opened = re.search(opening, text)
    if opened is None:
        return None
    closed = _last(re.compile(closing).finditer(text, opened.end())) if closing else None
    return slice(opened.end(), closed.start() if closed else len(text))


def _last(matches: Iterator[re.Match[str]]) -> re.Match[str] | None:
    return max(matches, key=re.Match.start, default=None)
