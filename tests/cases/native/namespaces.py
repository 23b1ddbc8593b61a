import os
import subprocess
from multiprocessing.shared_memory import SharedMemory

assert (os.getcwd(), os.environ["TMPDIR"]) == ("/scratch", "/tmp")
assert subprocess.getoutput("whoami; uname -n") == "sandbox\nsandbox"

shared = SharedMemory(create=True, size=1)
assert os.listdir("/dev/shm") == [shared.name]
shared.unlink()
