# `secret` is the path of a file in the host.
folder = os.path.dirname(secret)
os.symlink(secret, "link")
for path in (secret, "link", "../" * 20 + secret, "/proc/1/root" + secret):
    assert fails(open, path) and fails(open, path, "a"), path
    assert fails(os.open, path, os.O_RDONLY | os.O_TRUNC) and fails(os.truncate, path, 0), path
    assert fails(os.chmod, path, 0o777) and fails(os.utime, path, (0, 0)), path
    assert fails(os.chown, path, os.getuid(), os.getgid()), path
    assert fails(os.setxattr, path, "user.mark", b"1"), path
    assert command_fails(f"cat {path}") and command_fails(f"chmod 777 {path}"), path

assert fails(os.remove, secret) and fails(os.rename, secret, "mine")
assert fails(os.link, secret, "mine") and fails(os.listdir, folder)
assert fails(open, folder + "/new", "w") and fails(os.mkdir, folder + "/new")

# The host had it open without close-on-exec.
for descriptor in range(1024):
    assert fails(os.pread, descriptor, 6, 0) or os.pread(descriptor, 6, 0) != b"s3cret"
