# Cells of one session.
# %%
import json

page = json.loads(await echo({"x": 1}))
# %%
print(page, await asyncio.gather(refund({"order": 1}), echo({"x": page["big"]})))
