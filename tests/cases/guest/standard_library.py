import importlib
import sys
import time
import warnings
import zoneinfo
from datetime import datetime, timedelta

# These need another operating system, a screen, processes or a library that the build lacks.
UNUSABLE = """
    antigravity bz2 ctypes curses ensurepip fcntl grp idlelib lzma mmap msvcrt multiprocessing nt
    pty pwd readline resource ssl syslog termios this tkinter tty turtle turtledemo venv winreg
    winsound
""".split()
warnings.simplefilter("ignore")
missing = []
for name in sorted(sys.stdlib_module_names - set(UNUSABLE)):
    try:
        name.startswith("_") or importlib.import_module(name)
    except ImportError:
        missing.append(name)
assert not missing, missing

assert "é".encode("cp437") == b"\x82" and "日本".encode("shift_jis") == b"\x93\xfa\x96{"
assert datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo("America/New_York")).utcoffset() == timedelta(
    hours=-4
)
assert {"UTC", "Asia/Kolkata", "US/Pacific"} <= zoneinfo.available_timezones()

moment = datetime(2024, 3, 5, 7, 8)
assert (
    moment.strftime("%l|%k|%-d|%e|%P|%^b|%_m|%%l|%q|%s") == " 7| 7|5| 5|am|MAR| 3|%l|%q|1709622480"
)
assert f"{moment:%-I:%M %p}" == "7:08 AM" and time.strftime("%l", moment.timetuple()) == " 7"

# Longer than the pieces in which the engine copies memory, and overlapping both ways.
pattern = bytes(range(251)) * 20_000
buffer = bytearray(pattern)
buffer.insert(0, 9)
assert buffer[1:] == pattern
del buffer[3]
assert buffer[3:] == pattern[3:] and (b"\7" * 5_000_001).count(7) == 5_000_001
