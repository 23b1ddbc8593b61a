import multiprocessing
from concurrent.futures import ProcessPoolExecutor


def square(n):
    return n * n


# A child sends its items as it exits.
results = multiprocessing.Queue()
children = [multiprocessing.Process(target=results.put, args=(n,)) for n in range(8)]
for child in children:
    child.start()
for child in children:
    child.join()
assert sorted(results.get(timeout=20) for _ in children) == list(range(8))


def count(total):
    for _ in range(2000):
        with total.get_lock():
            total.value += 1


total = multiprocessing.Value("i", 0)
children = [multiprocessing.Process(target=count, args=(total,)) for _ in range(3)]
for child in children:
    child.start()
for child in children:
    child.join()
assert total.value == 6000

for method in ("fork", "spawn", "forkserver"):
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as executor:
        assert list(executor.map(square, range(3))) == [0, 1, 4]
    multiprocessing.set_start_method(method)
    with multiprocessing.Pool(2) as pool:
        assert pool.map(square, range(3)) == [0, 1, 4]
