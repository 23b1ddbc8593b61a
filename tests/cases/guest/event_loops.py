from concurrent.futures import ThreadPoolExecutor, as_completed


def blocking_helper(n):
    return asyncio.run(echo(n))


async def outer(n):
    task = asyncio.current_task()
    value = blocking_helper(n)
    assert asyncio.current_task() is task
    return value + await echo(n)


background = asyncio.create_task(asyncio.sleep(0.01, "survived"))
assert await asyncio.gather(outer(1), outer(2)) == [2, 4]
assert await background == "survived"
assert asyncio.get_event_loop().run_until_complete(echo(3)) == 3
assert await asyncio.get_running_loop().run_in_executor(None, blocking_helper, 4) == 4

with ThreadPoolExecutor() as pool:
    assert sorted(
        done.result() for done in as_completed([pool.submit(blocking_helper, n) for n in (5, 6)])
    ) == [5, 6]

closed = []


async def pages():
    try:
        yield 1
    finally:
        closed.append(await echo("closed"))


async def take_first():
    async for _ in pages():
        break


asyncio.run(take_first())
assert closed == ["closed"]
