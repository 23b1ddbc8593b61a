import os
import queue
import signal
import threading
import time

if not (child := os.fork()):
    try:
        await echo(4)
    except ToolError:
        os._exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

# Each side waits for the other, so running one inline would never end.
meeting = threading.Barrier(2)
await asyncio.gather(asyncio.to_thread(meeting.wait), asyncio.to_thread(meeting.wait))

results = queue.Queue()
for n in range(20):
    threading.Thread(target=lambda n=n: results.put(asyncio.run(echo(n)))).start()
assert await echo("main") == "main"
assert sorted(results.get() for _ in range(20)) == list(range(20))

background = asyncio.new_event_loop()
runner = threading.Thread(target=background.run_forever)
runner.start()
assert asyncio.run_coroutine_threadsafe(echo(1), background).result() == 1
background.call_soon_threadsafe(background.stop)
runner.join()
background.close()

main = asyncio.get_running_loop()
assert (
    await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(echo(2), main).result()) == 2
)

# Waits that something does end, later than a deadlock is looked for.
event = threading.Event()
threading.Timer(0.3, event.set).start()
event.wait()
process = await asyncio.create_subprocess_shell("sleep 0.3; cat", stdin=-1, stdout=-1)
assert await asyncio.gather(process.communicate(b"x"), echo(3)) == [(b"x", None), 3]


def time_is_up(number, frame):
    raise TimeoutError


signal.signal(signal.SIGALRM, time_is_up)
for wait in (threading.Event().wait, lambda: time.sleep(9999)):
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        wait()
    except TimeoutError:
        continue
    raise AssertionError
