print(await track_order({"order_id": "O-1042"}))
# %% read
print(json.dumps({"arrives": json.loads(output)["arrives"]}))
