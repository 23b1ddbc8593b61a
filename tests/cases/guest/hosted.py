assert await echo({"x": [1, {"a": None}]}) == '[1,{"a":null}]'
assert await echo({"x": "plain"}) == "plain"
assert int(await echo(x=6)) == 6
assert json.loads(await refund({"order": 1})) == {"order": 1}
