names = json.loads(await list_endpoints({"environment": "production"}))
checks = map(json.loads, await asyncio.gather(*[check_health({"endpoint": n}) for n in names]))
bad = [c["endpoint"] for c in checks if c["status"] != 200 or c["latency_ms"] > 500]
print(json.dumps(sorted(bad)))
