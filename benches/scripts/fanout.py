print(sum(await asyncio.gather(*[echo(x=i) for i in range(200)])))
