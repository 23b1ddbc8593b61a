# Scripts that look as if they must fail, and do not. Each starts at "# %%".
# "# %" starts another cell of the same session.
# ruff: noqa
# fmt: off

# %% branches that are not taken
await refund("o_1")
if False:
    print(missing)
for _ in []:
    await refund()
while not refund:
    import missing
print(1 or missing, 1 if refund else missing, 2 < 1 < missing, [missing for _ in ""])
assert True, missing
unused = lambda: missing
# %% globals
await refund("o_1")
globals()["late"] = 1
print(late)
# %% exec
await refund("o_1")
exec("late = 1")
print(late)
# %% builtins
import builtins as everywhere
await refund("o_1")
everywhere.late = 1
print(late)
# %% the main module
import __main__
await refund("o_1")
setattr(__main__, "late", 1)
print(late)
# %% a star import
await refund("o_1")
from math import *
print(tau)
# %% a function that declares a global
def prepare():
    global late
    late = 1
await refund("o_1")
prepare()
print(late)
if 0: missing
# %% every way to bind a name
await refund("o_1")
[walrus := n for n in [1]]
match {"a": [1, 2]}:
    case {"a": [first, *others] as whole, **rest}:
        pass
import os.path, math as maths
class Late: ...
with open("f", "w") as file: ...
for item in [1]: ...
print(walrus, first, others, whole, rest, os, maths, Late, file, item, __name__, __file__)
if 0: missing
# %% a name that is deleted
early = 1
# %
print(early); del early; await refund("o_1")
if 0: missing
# %% handlers
import contextlib
await refund("o_1")
try:
    import missing
except ImportError:
    pass
with contextlib.suppress(Exception):
    await refund(ordre=1)
await asyncio.gather(refund(), return_exceptions=True)
# %% annotations
async def main():
    await refund("o_1")
    total: Missing = 1
await main()
# %% an exit
import sys
if await refund("o_1"):
    sys.exit(0)
print(missing)
# %% an exit beside the name
import sys
await refund("o_1")
print(sys.exit(), missing)
# %% an exit before an argument
import sys
await refund("o_1")
{1: sys.exit(), missing: 2}
# %% an exit in a function
def stop():
    raise SystemExit
def finish():
    stop()
await refund("o_1")
finish()
print(missing)
# %% an exit under another name
from sys import exit as stop
await refund("o_1")
stop()
print(missing)
# %% an exit in a method
import sys
class Closing:
    def __enter__(self): ...
    def __exit__(self, *error): sys.exit()
closing = Closing()
await refund("o_1")
with closing: ...
print(missing)
# %% an exit that is kept for later
stop = SystemExit(0)
def finish():
    raise stop
await refund("o_1")
finish()
print(missing)
# %% an exit in an earlier cell
import sys
def finish():
    sys.exit()
# %
await refund("o_1")
finish()
print(missing)
# %% an earlier cell's globals
everything = globals()
# %
await refund("o_1")
everything["late"] = 1
print(late)
# %% an earlier cell's function that declares a global
def prepare():
    global late
    late = 1
# %
await refund("o_1")
prepare()
print(late)
# %% a return at the top level
if await refund("o_1"):
    return
print(missing)
# %% a return in main
async def main():
    for _ in "a":
        if await refund("o_1"):
            return
    print(missing)
await main()
# %% a break
for order in "ab":
    if await refund(order):
        break
    print(missing)
# %% the other branch
if not refund:
    print(missing)
elif await refund("o_1"):
    pass
else:
    print(missing)
# %% functions that do not run
async def never():
    print(missing)
def lazy():
    yield missing
def replaced():
    print(missing)
def replaced(): ...
@(lambda function: dict)
def decorated():
    print(missing)
await refund("o_1")
never().close(), lazy(), replaced(), decorated(), refund().close()
# %% a function that is called twice
async def step(is_last):
    if is_last:
        return
    await refund("o_1")
    return
    print(missing)
await step(False), await step(True)
# %% gathered calls whose failures are kept
async def one(order):
    await refund(order)
    print(missing)
jobs = [one(order) for order in "ab"]
await asyncio.gather(*jobs, return_exceptions=True)
# %% gathered calls that are wrapped first
async def one(order):
    await refund(order)
    print(missing)
async def quietly(job):
    await asyncio.gather(job, return_exceptions=True)
jobs = [one(order) for order in "ab"]
jobs = map(quietly, jobs)
await asyncio.gather(*jobs)
# %% no calls to gather
async def one(order):
    print(missing)
await asyncio.gather(*[one(order) for order in await refund("o_1") and ""])
# %% loops with no items, and a failure that is dropped
await refund("o_1")
for _ in [*""]: missing
for _ in range(0): missing
for _ in [1]:
    try:
        missing
    finally:
        if refund: break
# %% a module that the script writes
await refund("o_1")
with open("helper.py", "w") as file:
    file.write("x = 1")
import helper
# %% a module with a computed name
from pathlib import Path
await refund("o_1")
Path("hel" + "per.py").write_text("x = 1")
import helper
# %% a module that exits
open("helper.py", "w").write("def finish(): raise SystemExit")
# %
await refund("o_1")
import helper
helper.finish()
print(missing)
# %% a changed path
import os
os.mkdir("lib")
open("lib/helper.py", "w").close()
# %
import sys
await refund("o_1")
sys.path.append("lib")
import helper
# %% a module that is put in place
import sys
await refund("o_1")
sys.modules["helper"] = json
import helper
# %% a tool's name that is bound to something else
await refund("o_1")
async def list_orders(pgae): ...
await list_orders(pgae=2)
# %% a tool's name as a parameter
async def other(pgae): ...
async def main(list_orders):
    await refund("o_1")
    await list_orders(pgae=2)
await main(other)
# %% a tool's name that an earlier cell took
async def list_orders(pgae): ...
# %
await refund("o_1")
await list_orders(pgae=2)
# %% arguments that are not spelled out
arguments = {"order_id": "o_1"}
await refund(**arguments), await refund(*["o_1"]), await refund(arguments)
await refund({**arguments}), await refund({"order_id": "o_1", "note": ""})
if 0: await refund()
