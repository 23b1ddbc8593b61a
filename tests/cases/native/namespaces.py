import multiprocessing
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor

assert (os.getcwd(), os.environ["TMPDIR"]) == ("/scratch", "/tmp")
assert subprocess.getoutput("whoami; uname -n") == "sandbox\nsandbox"


def square(n):
    return n * n


with multiprocessing.Pool(2) as pool, ProcessPoolExecutor(2) as executor:
    assert pool.map(square, [2, 3]) == list(executor.map(square, [2, 3])) == [4, 9]
