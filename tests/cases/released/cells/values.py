# Cells of one session. Most make a slip that a later release might forgive or catch sooner, which
# must not change what the stored session did.
# %%
import random
import time
import uuid

seen = [uuid.uuid4().hex, random.random(), time.time_ns(), "".join(set("abcdef"))]


# %%
async def main():
    seen.append(await refund(1))


main()
# %%
refund(2)
# %%
try:
    seen.append(await refund("3"))
except Exception as error:
    seen.append(type(error).__name__)
# %%
seen.append(await refund(4))
print(sumary)
# %%
seen.append(await refund(5))
await refund(ordre=6)
# %%
seen.append(await refund(7))
import openpyxl

# %%
total = sum([1, 2])
seen.append(type(total).__name__)
seen.append(await total)


# %%
class Noisy:
    def __repr__(self):
        seen.append("shown")
        return "noisy"


Noisy()
# %%
await asyncio.gather(refund(8), echo("fail"), refund(9))
# %%
seen.append("rolled back")
import os

os._exit(1)
# %%
with open("note.txt", "w") as note:
    note.write("kept")
time.sleep(0.01)
# %%
print(seen, open("note.txt").read(), await echo(seen))
