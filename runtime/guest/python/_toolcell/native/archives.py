"""Makes a zip come out the same in a replay, as a workbook that is sent to a tool must.

A zip holds the times of its files, which the kernel sets from the real clock.
"""

import functools
import os
import stat
import time
from typing import Any
from zipfile import ZipInfo

from . import clock


def install() -> None:
    from_file = vars(ZipInfo)["from_file"].__func__

    @functools.wraps(from_file)
    def with_our_time(cls: type[ZipInfo], filename: Any, *args: Any, **options: Any) -> ZipInfo:
        entry: ZipInfo = from_file(cls, filename, *args, **options)
        # The clock is read for every file, since a replay must read it as often.
        status, now = os.stat(filename), time.localtime()[:6]
        # A restore brings back the times of older files, but not those of folders.
        if stat.S_ISDIR(status.st_mode) or clock.is_in_this_cell(status.st_mtime_ns):
            entry.date_time = now
        return entry

    ZipInfo.from_file = classmethod(with_our_time)  # type: ignore[assignment, method-assign]
