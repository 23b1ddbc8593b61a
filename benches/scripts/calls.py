n = 0
for i in range(500):
    n += await echo(x=i)
print(n)
