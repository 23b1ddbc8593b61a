message = await read_message({"message_id": "M-9"})
print(message)
# %%
import re

order = re.search(r"O-\d+", message)[0]
note = await trace_parcel({"order_id": order})
print(note)
# %%
remedy = "replacement" if "written" in note else "voucher"
print(await compensate({"order_id": order, "remedy": remedy}))
