# Tools named `sum`, `max` and `list`, which answer with their argument.
# ruff: noqa
import functools

assert sum(n for n in (1, 2)) == 3 and max(1, 2) == 2 and max([[1], [2, 0]], key=sum) == [2, 0]
assert isinstance([], list) and type([]) is list and list("a") == ["a"]
assert await sum([5]) == [5] and await sum([sum([1, 2])]) == [3] and await list(1) == 1

assert await asyncio.gather(sum([1]), max([2])) == [[1], [2]]
assert await asyncio.gather(*list(sum([n]) for n in (1, 2))) == [[1], [2]]
assert await asyncio.gather(*map(sum, [[1], [2]])) == [[1], [2]]
assert await asyncio.wait_for(sum([1]), max(50, 60)) == [1]
assert await asyncio.create_task(sum([1])) == [1] == asyncio.run(sum([1]))
assert [await done for done in asyncio.as_completed([sum([1])])] == [[1]]
async with asyncio.TaskGroup() as group:
    task = group.create_task(sum([1]))
assert task.result() == [1]

later = sum([1])
assert await later == [1]
jobs = []
jobs.append(sum([2]))
by_name = {"a": max([3])}
assert await asyncio.gather(*jobs, *by_name.values()) == [[2], [3]]
for largest, job in [(max(row), sum(row)) for row in [[1, 2]]]:
    assert (largest, await job) == (2, [1, 2])


async def limited(call):
    return await call


async def retry(function, *arguments):
    return await function(*arguments)


async def total(numbers):
    later = sum(numbers)
    return later


assert await limited(sum([1])) == [1] == await retry(sum, [1])
assert await {"add": sum}["add"]([1]) == [1] == await functools.partial(sum, [1])()
assert await total([1, 2]) == 3 == await asyncio.to_thread(sum, [1, 2])

from tools import *

assert sum([1, 2]) == 3 and await tools.sum([1]) == [1]

from tools import ToolError as Failed, sum, sum as add_up

assert sum([1, 2]) == 3 and await sum([1]) == [1] == await add_up([1]) and Failed is ToolError
print("done")
