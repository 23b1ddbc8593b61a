def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def clamp(value, low=0, high=100):
    return max(low, min(high, value))


print(fib(24), sum(clamp(i % 150 - 20, high=90) for i in range(60000)))
