# Cells of one session.
# %%
page = echo(1)
total = sum([1, 2])
# %%
print(page.items.n, total, refund(page["items"]["n"]))
