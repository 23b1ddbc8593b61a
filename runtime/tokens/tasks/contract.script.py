print(await get_contract({"contract_id": "K-12"}))
# %% read
import re

print(json.dumps({"days": int(re.search(r"objects (\d+) days", output)[1])}))
