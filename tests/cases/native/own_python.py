# The venv is the project's own folder, and the package `mine` is installed in it.
import mine

assert fails(open, sys.prefix + "/.env") and fails(open, sys.prefix + "/src/app.py")
assert fails(open, os.path.dirname(mine.__file__) + "/new.py", "w")
for path in (mine.__file__, sys.executable, "/proc/self/exe"):
    assert fails(open, path, "a") and fails(os.chmod, path, 0o777), path
    assert fails(os.utime, path) and fails(os.truncate, path, 0), path
with open(mine.__file__) as file:
    assert fails(os.fchmod, file.fileno(), 0o777) and fails(os.utime, file.fileno())
assert fails(os.remove, mine.__file__) and fails(os.link, mine.__file__, "mine")
assert not command_fails("python -c 'import mine'")
