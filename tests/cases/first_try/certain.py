# Scripts that must be stopped before any refund. Each starts at "# %%", with words of its error.
# "# %" starts another cell of the same session.
# ruff: noqa
# fmt: off

# %% name 'sumary' is not defined. Did you mean: 'summary'?
summary = await refund("o_1")
print(sumary)
# %% did you mean "page"?
summary = await refund("o_1")
await list_orders(pgae=2)
# %% No module named 'no_such_package'
await refund("o_1")
with open("report.csv", "w") as report:
    report.write("done".replace("d", "g"))
import no_such_package.part
# %% No module named 'json.nothing'
await refund("o_1")
from json.nothing import anything
# %% required field "order_id"
await refund("o_1")
await refund()
# %% it has no field "orderId"; did you mean "order_id"?
await refund({"order_id": "o_1"})
await refund({"orderId": "o_2"})
# %% too many positional arguments
await refund("o_1")
print(f"{await list_orders(1, 2)}")
# %% unexpected keyword argument "ordre"
from tools import refund
await refund("o_1")
await asyncio.gather(list_orders(), tools.refund(ordre="o_2"))
# %% unexpected keyword argument "pgae"
await refund("o_1")
list_orders(pgae=2)
# %% Did you mean the tool list_orders?
await refund("o_1")
await list_order()
# %% line 3, in main
async def main():
    await refund("o_1")
    print(sumary)
asyncio.run(main())
# %% No module named 'no_such_package'
async def main():
    await refund("o_1")
    import no_such_package
main()
# %% 'sumary'
import sys
async def main():
    orders = (await list_orders())["items"]
    if not orders:
        sys.exit("nothing to do")
    if len(orders) > 100:
        return 1
    await refund("o_1")
    report()
def report():
    print(sumary)
if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
# %% 'sumary'
for order in (await list_orders())["items"]:
    if order["total_cents"] < 0:
        continue
    await refund(order["order_id"])
    print(sumary)
# %% 'sumary'
async def one(order):
    try:
        return await refund(order)
    except Exception:
        print("went on")
await asyncio.gather(one("o_1"), one("o_2"), return_exceptions=True)
print("went on", sumary)
# %% 'sumary'
async with asyncio.TaskGroup() as group:
    for order in "ab":
        group.create_task(refund(order))
[order for order in sumary]
# %% 'sumary'
for order in "ab":
    try:
        await refund(order)
    except:
        pass
print(sumary)
# %% line 4, in one
async def one(order):
    if not order: return
    await refund(order)
    print(sumary)
await asyncio.gather(*[one(order) for order in "ab"])
# %% line 3, in one
async def one(order):
    await refund(order)
    print(sumary)
async def main():
    jobs = [one(order) for order in "ab"]
    await asyncio.gather(*jobs)
asyncio.run(main())
# %% 'sumary'
await refund("o_1")
for site in ["a", "b"]:
    for _ in range(2):
        try:
            async with asyncio.TaskGroup():
                print(site, sumary)
        finally:
            print("end")
# %% name 'total' is not defined
await refund("o_1")
total += 1
# %% 'report' is not defined. It is defined later, on line 3
await refund("o_1")
report()
def report():
    pass
# %% Did you mean: 'orders'?
import sys
orders = (await list_orders())["items"]
if not orders:
    sys.exit()
# %
await refund(orders[0]["order_id"])
return ordres
