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


async def hold_on_to_pages():
    global held
    held = pages()
    await anext(held)


asyncio.run(hold_on_to_pages())
assert closed == ["closed"] * 2


async def slow(n):
    await asyncio.sleep(0.01)
    return await echo(n)


async def sibling():
    return await asyncio.gather(slow(3), slow(4))


async def nested(n):
    return blocking_helper(n)


assert await asyncio.gather(nested(1), sibling()) == [1, [3, 4]]
assert await asyncio.gather(*map(nested, range(400))) == list(range(400))
