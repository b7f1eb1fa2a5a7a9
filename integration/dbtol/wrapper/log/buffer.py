"""The file that dbt logs to for us. It holds only what we have not read yet.

It is a file and not a pipe, because dbt would wait on a pipe while we are slow or stopped.
"""

import math
import mmap
import os
import shutil
import struct
import sys
from contextlib import suppress
from pathlib import Path

from dbtol.errors import DbtOlError

_MIN_FREE_MB = 64
# The file's length grows though its space does not. This is enough for about 40,000 nodes.
_MIN_FILE_LIMIT_MB = 1000
# A multiple of every page and block size.
_RELEASE_BYTES = 2**18
# From macOS's <sys/fcntl.h>: the command, and its `fpunchhole_t` of flags, padding, offset and length.
_F_PUNCHHOLE, _FPUNCHHOLE_T = 99, "IIqq"


class LogBuffer:
    """dbt appends to `path`. We and our watchdog read `own_path`."""

    def __init__(self, path: Path, *, may_use_memory: bool) -> None:
        self.path = self.own_path = path
        self._released = 0
        if _file_size_limit() < _MIN_FILE_LIMIT_MB * 1e6:
            raise DbtOlError(f"`ulimit -f` allows files of less than {_MIN_FILE_LIMIT_MB} MB")
        if may_use_memory and (descriptor := _memory_file(path)) is not None:
            self.descriptor = descriptor
            self.own_path = Path(f"/proc/self/fd/{descriptor}")
        elif shutil.disk_usage(path.parent).free < _MIN_FREE_MB * 1e6:
            # dbt Core v1 prints a traceback for each line that it cannot log.
            raise DbtOlError(f"{path.parent.parent} has less than {_MIN_FREE_MB} MB free")
        else:
            self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def release(self, position: int) -> None:
        """Frees the space before `position`, where the file system can make holes. Offsets stay as they are."""
        start, end = self._released, position - position % _RELEASE_BYTES
        if end <= start:
            return
        self._released = end
        with suppress(OSError, ValueError):
            if sys.platform == "linux":
                with mmap.mmap(self.descriptor, end - start, offset=start) as pages:
                    pages.madvise(mmap.MADV_REMOVE)
            elif sys.platform == "darwin":
                import fcntl

                fcntl.fcntl(self.descriptor, _F_PUNCHHOLE, struct.pack(_FPUNCHHOLE_T, 0, 0, start, end - start))

    def close(self) -> None:
        os.close(self.descriptor)


def _file_size_limit() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _memory_file(link: Path) -> int | None:
    """On Linux, a file on no disk, which `link` is made to point at."""
    if sys.platform != "linux":
        return None
    try:
        # After a change of user, /proc hides our files even from our children.
        if os.stat("/proc/self/fd").st_uid != os.geteuid():
            return None
        process = os.readlink("/proc/self")  # Not our pid, if /proc is that of another namespace.
        descriptor = os.memfd_create(link.name)
    except (OSError, AttributeError):  # Python lacks the call if it was built on an old C library.
        return None
    try:
        os.close(os.open(target := f"/proc/{process}/fd/{descriptor}", os.O_WRONLY))
        link.symlink_to(target)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor
