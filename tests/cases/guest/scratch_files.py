import importlib
import os
import shutil
import sqlite3
import zipfile
from pathlib import Path

Path("data/deep").mkdir(parents=True)
Path("data/deep/é.txt").write_text("one\n")
with open("data/deep/é.txt", "a+") as file:
    file.write("two\n")
    file.seek(0)
    assert file.read() == "one\ntwo\n"

shutil.copytree("data", "copy")
os.rename("copy", "moved")
shutil.rmtree("data")
assert [str(path) for path in sorted(Path().rglob("*"))] == [
    "moved",
    "moved/deep",
    "moved/deep/é.txt",
]
assert (
    zipfile.ZipFile(shutil.make_archive("/tmp/all", "zip", "moved")).read("deep/é.txt")
    == b"one\ntwo\n"
)

for attempt, error in [
    (lambda: open("absent"), FileNotFoundError),
    (lambda: open("moved", "w"), IsADirectoryError),
    (lambda: open("moved/deep/é.txt", "x"), FileExistsError),
    (lambda: os.listdir("moved/deep/é.txt"), NotADirectoryError),
    (lambda: os.rmdir("moved"), OSError),
    (lambda: os.rename("moved", "moved/deep/inside"), OSError),
]:
    try:
        attempt()
    except error:
        continue
    raise AssertionError(error)

with open("gone", "w+") as file:
    os.remove("gone")
    file.write("still open")
    file.seek(0)
    assert file.read() == "still open"

with sqlite3.connect("shop.db") as database:
    database.execute("create table orders as select 7 as id")
assert sqlite3.connect("shop.db").execute("select id from orders").fetchall() == [(7,)]

for n in (1, 2):
    Path(f"helper{n}.py").write_text(f"VALUE = {n}")
    assert n == importlib.import_module(f"helper{n}").VALUE
