"""dbt Core v1 has one file logger, and we take it for JSON. This writes the logs/dbt.log that the user asked for."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import lru_cache
from logging.handlers import RotatingFileHandler
from pathlib import Path

from msgspec import Raw, Struct, json

from dbtol.dbt.logs.file_tail import FileTail
from dbtol.dbt.logs.v1_options import LEVELS, LogOptions
from dbtol.messages import log
from dbtol.secrets import MASK

_BACKUPS = 5
_BATCH_CHARACTERS = 2**16
# dbt masks secret variables in the finished line, so a short one can land inside a number.
_MASKED_NUMBER = re.compile(rb'(?<=": )[-\d.e]*\*{5}[-\d.e*]*')


class LogInfo(Struct, gc=False):
    name: str = ""
    level: str = "debug"
    msg: str = ""
    ts: str = ""
    thread: str = ""
    invocation_id: str = ""


class LogLine(Struct, gc=False):
    info: LogInfo
    data: Raw


def decoded_lines(tail: FileTail) -> Iterator[tuple[bytes, LogLine]]:
    decode = json.Decoder(LogLine).decode
    for text in tail.lines():
        try:
            line = decode(text)
        except ValueError:
            try:
                line = decode(text := _MASKED_NUMBER.sub(b"0", text))
            except ValueError:
                continue  # run_results.json makes up for what is lost.
        yield text, line


class _File(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        raise  # Called while the fault is being handled.


class LogWriter:
    def __init__(self, log_options: LogOptions, taken_folder: Path, secrets: Sequence[str]) -> None:
        """`secrets` are the values of DBT_ENV_SECRET_*. dbt masks no others in its log, so neither do we."""
        # Called when every line added so far is written.
        self.on_flush: Callable[[], None] | None = None
        self._log_options = log_options
        self._taken_folder = taken_folder
        self._secrets = secrets
        self._levels = frozenset(LEVELS[LEVELS.index(log_options.level) :]) - {"none"}
        self._reset = "\x1b[0m" if log_options.colours else ""
        self._file: _File | None = None
        self._lines: list[str] = []
        self._size = 0
        # A file is rotated between batches, so they must be small beside it.
        self._batch_size = (
            min(_BATCH_CHARACTERS, log_options.max_bytes // 16) if log_options.max_bytes else _BATCH_CHARACTERS
        )

    def add(self, line: bytes, info: LogInfo) -> None:
        if info.name == "MainReportVersion":
            self._open()
        if info.level not in self._levels:
            return
        if self._log_options.format == "json":
            text = line.decode(errors="replace")
        elif self._log_options.format == "text":
            text = info.msg if info.name == "PrintEvent" else f"{self._reset}{info.ts[11:19]}  {info.msg}"
        else:
            time = _local_time(info.ts[:19]) + (info.ts[19:-1] or ".").ljust(7, "0")
            text = f"{self._reset}{time} [{info.level:<5}] [{info.thread[:10]:<10}]: {info.msg}"
            if info.name == "MainReportVersion":
                text = f"\n\n{'=' * 30} {time} | {info.invocation_id} {'=' * 30}\n{text}"
        if info.name == "MainReportArgs":
            text = text.replace(str(self._taken_folder), str(self._log_options.folder))
        self._lines.append(text)
        self._size += len(text)
        if self._size >= self._batch_size:
            self.flush()

    def flush(self) -> None:
        text = "\n".join(self._lines)
        self._lines.clear()
        self._size = 0
        if text and self._open() and self._file:
            if self._log_options.format != "json":
                # dbt would have masked these in plain text, and missed them once JSON had escaped them.
                for secret in self._secrets:
                    text = text.replace(secret, MASK)
            try:
                self._file.handle(logging.makeLogRecord({"msg": text}))
            except OSError as error:
                self._give_up(error)
        if self.on_flush:
            self.on_flush()

    def complete(self, tail: FileTail) -> None:
        """Writes all that `tail` has left."""
        for text, line in decoded_lines(tail):
            self.add(text, line.info)
        self.flush()
        if self._file:
            with suppress(OSError):  # It was told when the write failed.
                self._file.close()

    def _open(self) -> bool:
        if self._file is None:
            self._file = _File(
                self._log_options.folder / "dbt.log",
                maxBytes=self._log_options.max_bytes,
                backupCount=_BACKUPS,
                encoding="utf-8",
                delay=True,
                errors="replace",
            )
            try:
                self._log_options.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                self._give_up(error)
        return bool(self._levels)

    def _give_up(self, error: OSError) -> None:
        log.warning("cannot write %s: %s", self._log_options.folder / "dbt.log", error.strerror)
        self._levels = frozenset()


@lru_cache(maxsize=4)
def _local_time(utc_second: str) -> str:
    try:
        return datetime.fromisoformat(utc_second).replace(tzinfo=timezone.utc).astimezone().strftime("%H:%M:%S")
    except ValueError:  # dbt has masked a short secret in it.
        return utc_second[11:]
