"""dbt's command line, as far as we must understand it."""

from collections.abc import Collection, Iterator, Sequence

# Imported before dbt starts, for every command: keep this module light.

COMMANDS = frozenset(
    "build check clean clone compile debug deps docs freshness help init list login ls man parse retry run "
    "run-operation seed show snapshot source system test".split()
)
_SHORT = {"-t": "--target", "-s": "--select", "-m": "--select", "-f": "--full-refresh", "-d": "--debug", "-h": "--help"}
_ALIASES = {"--model": "--select", "--models": "--select"}
_TAKES_MANY = frozenset({"--select", "--exclude", "--resource-type", "--exclude-resource-type"})
_TAKES_ONE = frozenset(
    "-r --args --defer-state --event-time-end --event-time-start --indirect-selection --inline --invocation-id "
    "--log-file-max-bytes --log-format --log-format-file --log-level --log-level-file --log-path "
    "--openlineage-dbt-job-name --otel-file-name --otel-parquet-file-name --output --packages-install-path "
    "--printer-width --profile --profiles-dir --project-dir --record-timing-info --sample --selector --state --target "
    "--target-path --threads --vars --warn-error-options".split()
)
MEASURE_FLAG = "--ol-measure"
OUR_FLAGS = frozenset({MEASURE_FLAG, "--consume-structured-logs", "--openlineage-dbt-job-name", "--ol-skip-parse"})


class CommandLine:
    """Flags may stand on either side of the subcommand, as `--flag value`, `--flag=value` or `-fvalue`."""

    def __init__(self, words: Sequence[str] = ()) -> None:
        self._items = list(_items(list(words)))
        self.positional = positional = [typed[0] for flag, _, typed in self._items if flag is None]
        # The value of a flag that we do not know looks positional, so look for a word that we do know.
        start = next((index for index, word in enumerate(positional) if word in COMMANDS), 0)
        self.command, self.subcommand = [*positional[start:], None, None][:2]

    @property
    def task(self) -> str:
        """dbt's word for the command in its artifacts, such as `generate`."""
        word = self.subcommand if self.command in ("source", "docs") else self.command
        return (word or "").removeprefix("snapshot-")  # the old name of `source freshness`

    def has(self, *flags: str) -> bool:
        return any(flag in flags for flag, _, _ in self._items)

    def values(self, name: str) -> list[str]:
        return [value for flag, values, _ in self._items if flag == name for value in values]

    def value(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def switch(self, name: str) -> bool | None:
        """Whether `--name` or `--no-name` came last."""
        pair = {name: True, f"--no-{name[2:]}": False}
        return next((pair[flag] for flag, _, _ in reversed(self._items) if flag in pair), None)

    def without(self, flags: Collection[str]) -> list[str]:
        return [word for flag, _, typed in self._items if flag not in flags for word in typed]

    def only(self, flags: Collection[str]) -> list[str]:
        return [word for flag, _, typed in self._items if flag in flags for word in typed]


def _items(words: list[str]) -> Iterator[tuple[str | None, list[str], list[str]]]:
    """Each flag by its long name (None for a positional word), its values, and the words as typed."""
    index = 0
    while index < len(words):
        start, word = index, words[index]
        index += 1
        if word == "--":
            yield word, [], words[start:]
            return
        if not word.startswith("-"):
            yield None, [], [word]
            continue
        if word.startswith("--"):
            name, joined, value = word.partition("=")
        else:
            name, joined, value = word[:2], word[2:], word[2:].removeprefix("=")
        flag = _SHORT.get(name) or _ALIASES.get(name, name)
        values = [value] if joined else []
        if not joined and flag in _TAKES_ONE | _TAKES_MANY and index < len(words):
            values.append(words[index])
            index += 1
        while flag in _TAKES_MANY and index < len(words) and not words[index].startswith("-"):
            values.append(words[index])
            index += 1
        yield flag, values, words[start:index]


def is_true(text: str) -> bool:
    return text.strip().lower() in ("1", "true", "t", "yes", "y", "on")
