"""Follows a file that another process is writing, line by line."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_CHUNK_BYTES = 2**18


class FileTail:
    """The whole lines that are added to a file, which need not exist yet."""

    def __init__(self, path: Path, start: int = 0, on_read: Callable[[int], None] | None = None) -> None:
        """`on_read` gets each new position."""
        self._path = path
        self._on_read = on_read
        # The end of the last line given out.
        self.position = start

    def lines(self) -> Iterator[bytes]:
        # Opened anew each time: Windows cannot remove a folder while a file in it is open.
        with suppress(FileNotFoundError), open(self._path, "rb", buffering=_CHUNK_BYTES) as file:
            file.seek(self.position)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self.position += len(line)
                if self._on_read:
                    self._on_read(self.position)
                yield line[:-1]
