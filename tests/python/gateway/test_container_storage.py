"""A native container's own files, which are in the file store once they are more than a little."""

import shutil
import time

import pytest

from .chat import CODE, LOOKUP, calls
from .container import NATIVE, Work, bash, contents, needs_native, upload
from .process import wait_until
from .session import Session
from .test_file_store import MIB, memory
from .upstream import Status, code, results, text

pytestmark = needs_native
in_a_folder = pytest.mark.parametrize("stored", ["folder"], indirect=True)

DESCRIBE = (
    "find /scratch /tmp -path '/tmp/*' -type d -prune -o -type l -printf '%p %l\\n'"
    " -o -type f -printf '%p %m %T@ ' -exec sha256sum {} ';' | sort"
)


@pytest.fixture
def start(stored, policy):
    """Starts a replica whose journals are far smaller than the tests' files."""

    def start(**limits):
        return stored.start(*NATIVE, "--policy", policy(**{"journal_mib": 1} | limits))

    return start


def fill(path, size):
    return f"head -c {size} /dev/urandom > {path}"


def send(session, command, **options):
    return session.send("POST", "/bash", {"command": command}, **options)


def printed(step):
    assert (step["result"]["stderr"], step["result"]["return_code"]) == ("", 0), step
    return step["result"]["stdout"]


def sh(session, command):
    return printed(send(session, command).json)


def settles_at(stored, size):
    wait_until(lambda: sum(stored.sizes()) == size)


def many_files(count, size):
    return f"head -c {count * size} /dev/urandom | split --bytes {size} --suffix-length 4 - part"


def test_files_past_the_journals_limit_outlive_a_kill_and_reach_another_replica(
    start, stored, upstream
):
    first, second = start(), start()
    work = Work(first, upstream)
    work.run(code("import os\nopen('made', 'wb').write(os.urandom(9)); n = 7"))
    edges = [fill(f"/tmp/{size}", size) for size in (0, MIB, MIB + 1, 9 * MIB - 1)]
    work.stdout("; ".join([*edges, "mkdir a; cd a", many_files(60, 50_000)]))
    work.stdout(
        "chmod 440 /tmp/1*; ln /tmp/9* /tmp/z; ln -s /etc/passwd link; truncate -s 5M holes"
    )
    before = work.stdout(DESCRIBE)
    assert before.count("\n") == 68

    first.restart()
    assert work.stdout(DESCRIBE) == before
    work.stdout(
        "rm /tmp/z; truncate -s 2500000 /tmp/9*; echo more >> a/partaacb; echo less > holes"
    )
    before = work.stdout(DESCRIBE)
    first.kill()
    work.client = Work(second, upstream).client
    assert work.stdout(DESCRIBE) == before
    assert work.run(code("print(n)"))[0].stdout == "7\n"
    assert stored.database.stored_bytes() < MIB / 2
    assert len(stored.sizes()) < 12, "small files share blobs"


def test_a_lost_script_that_had_outgrown_the_journal_leaves_the_stored_files(
    start, stored, upstream
):
    first, second = start(scratch_mib=16), start(scratch_mib=16)
    work = Work(first, upstream, tools=(CODE, LOOKUP))
    linked = upload(first, "linked", bytes(5 * MIB))
    digest = work.stdout(f"{fill('data', 3 * MIB)}; cksum data $INPUT_DIR/linked", saying=[linked])
    script = "import os\nawait lookup({})\nos.remove('data')\nawait lookup({})"
    upstream.play([code(script)], [text("Lost.")])
    given = [*calls(work.say()), *calls(work.answer("x" * 1_100_000))]
    assert "outgrew" in first.log.read_text()
    first.kill()

    work.client = Work(second, upstream).client
    assert contents(work.answer("1"))[0].error_code == "unavailable"
    second.restart()
    assert work.stdout("cksum data $INPUT_DIR/linked") == digest
    upstream.play([code("await lookup({})\nprint('os' in dir())")], [text("Done.")])
    [made] = calls(work.say())
    assert made.id not in [call.id for call in given]
    [result] = contents(work.answer("1"))
    assert result.stdout == "False\n" and "Files are kept" in result.stderr


def test_a_pause_with_files_past_the_limit_loses_none_that_fitted(start):
    session = Session(start(scratch_mib=8))
    sh(session, "echo kept > small")
    # The jail may notice before the pause, and end the script.
    for _ in range(3):
        session.run("for name in 'ab':\n    open(name, 'wb').truncate(5 << 20)\nawait lookup()")
        session.gateway.restart()
        session.cancel()
        assert sh(session, "rm -f a b; cat small") == "kept\n"


def test_large_files_are_not_held_in_memory(start, stored):
    session = Session(start(journal_mib=256, scratch_mib=200))
    sh(session, "true")
    before = memory(session.gateway, "VmHWM")
    digest = sh(session, f"{fill('large', 100 * MIB)}; {many_files(200, 250_000)}; cat * | cksum")
    assert memory(session.gateway, "VmHWM") - before < 50 * MIB
    session.gateway.restart()
    assert sh(session, "cat * | cksum") == digest
    assert memory(session.gateway, "VmHWM") - before < 50 * MIB


def test_a_container_with_only_small_files_needs_no_file_store(start, stored):
    session = Session(start())
    sh(session, fill("small", 100_000))
    assert stored.is_empty()


def test_only_the_pieces_that_changed_are_stored(start, stored):
    session = Session(start())
    sh(session, fill("data", 8 * MIB))
    newest = "SELECT count(*) || ' ' || min(id) || max(id) FROM blobs"
    blobs = stored.database.ask(newest)
    sh(session, "touch data; cp data copy; mv data moved")
    session.gateway.restart()
    printed(session.run("n = 1"))
    assert stored.database.ask(newest) == blobs
    sh(session, "printf changed | dd of=moved bs=1 seek=5000000 conv=notrunc status=none")
    assert sum(stored.sizes()) == 9 * MIB


def test_superseded_and_deleted_files_are_freed(start, stored):
    session = Session(start())
    for size in (6 * MIB, 5 * MIB, 3 * MIB):
        sh(session, fill("data", size))
    settles_at(stored, 3 * MIB)
    sh(session, f"{fill('data', 3 * MIB)}; {fill('rest', 300_000)}")
    # The two share a blob, which must not stay for the sake of the smaller.
    digest = sh(session, "rm data; cksum rest")
    settles_at(stored, 300_000)
    session.gateway.restart()
    assert sh(session, "cksum rest; rm rest") == digest
    wait_until(stored.is_empty)


def test_a_replay_has_the_version_that_its_script_read(start, stored):
    session = Session(start())
    read = "import zlib\nsums = [*globals().get('sums', []), zlib.crc32(open('data', 'rb').read())]"
    for _ in range(2):
        sh(session, fill("data", 2 * MIB))
        printed(session.run(read))
    sums = printed(session.run("print(sums)"))
    sh(session, "rm data")

    # What a paused script has written is kept when it is cancelled, but not what it started on.
    sh(session, fill("other", 3 * MIB))
    session.run("open('other', 'wb').write(b'x' * 1_500_000); await lookup()")
    settles_at(stored, 7 * MIB + 1_500_000)
    session.gateway.restart()
    session.cancel()
    settles_at(stored, 4 * MIB + 1_500_000)
    session.gateway.restart()
    assert printed(session.run("print(sums)")) == sums
    assert sh(session, "ls; tr -cd x < other | wc -c") == "other\n1500000\n"


@in_a_folder
def test_old_versions_for_replays_are_bounded(start, stored):
    session = Session(start(scratch_mib=5))
    for _ in range(5):
        digest = sh(session, f"{fill('data', 2 * MIB)}; cksum data")
        printed(session.run("n = 1"))
    settles_at(stored, 2 * MIB)
    session.gateway.restart()
    assert sh(session, "cksum data") == digest
    result = session.run("print('n' in dir())")["result"]
    assert result["stdout"] == "False\n" and "variables" in result["stderr"]


def test_a_deleted_or_expired_container_frees_its_bytes_and_no_others(start, stored):
    gateway = start()
    kept, deleted, expired = (Session(gateway) for _ in range(3))
    digest = sh(kept, "seq 400000 > data; cksum data")
    for session in deleted, expired:
        sh(session, "seq 400000 > data")
    size = int(digest.split()[1])
    assert sum(stored.sizes()) == 3 * size
    deleted.send("DELETE", "")
    settles_at(stored, 2 * size)
    stored.database.run(
        f"UPDATE containers SET expires_at = 1 WHERE id = '{expired.created['id']}'"
    )
    settles_at(stored, size)
    gateway.restart()
    assert sh(kept, "cksum data") == digest


def test_a_kill_between_the_bytes_and_the_commit_loses_and_leaks_nothing(start, stored):
    session, database = Session(start()), stored.database
    digest = sh(session, f"{fill('data', 2 * MIB)}; cksum data")
    # The last statement of a commit then fails.
    database.run("ALTER TABLE aliases RENAME TO hidden")
    assert send(session, fill("data", 3 * MIB)).status == 503
    session.gateway.kill()
    database.run("ALTER TABLE hidden RENAME TO aliases")
    assert sum(stored.sizes()) == 5 * MIB

    five_minutes_on = int((time.time() + 300) * 1e6)
    database.run(f"UPDATE blobs SET remove_at = 1 WHERE remove_at <= {five_minutes_on}")
    session.gateway.start()
    settles_at(stored, 2 * MIB)
    assert sh(session, "cksum data") == digest


def test_a_journal_cannot_reach_the_bytes_of_another_keys_container(start, stored):
    gateway = start()
    mine = Session(gateway)
    sh(mine, fill("secret", 2 * MIB))
    theirs = gateway.send("POST", "/v1/sessions", {}, key="other-key").json["id"]
    path = f"/v1/sessions/{theirs}"
    assert gateway.send("POST", f"{path}/bash", {"command": "true"}, key="other-key").status == 200
    stored.database.run(
        f"UPDATE steps SET journal = (SELECT journal FROM steps AS mine WHERE mine.version ="
        f" steps.version AND mine.container = '{mine.created['id']}') WHERE container = '{theirs}'"
    )
    gateway.restart()
    refused = gateway.send("GET", f"{path}/files/secret", key="other-key")
    assert refused.status == 500 and "no longer has its bytes" in refused.message
    assert len(mine.send("GET", "/files/secret").data) == 2 * MIB


@in_a_folder
def test_a_link_is_stored_as_a_link(start, stored, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/data").write_bytes(bytes(3 * MIB))
    session = Session(start())
    sh(session, f"mkdir a; {fill('a/data', 2 * MIB)}; {fill('b', 2 * MIB)}")
    # A replay puts the files back where the script has left links.
    outside = tmp_path / "outside"
    links = f"rm -r a b; ln -s {outside} a; ln -s {outside}/data b"
    printed(session.run(f"import os\nassert not os.system({links!r})"))
    assert sum(stored.sizes()) == 4 * MIB
    digest = sh(session, f"rm a b; mkdir a; {fill('a/data', 2 * MIB)}; cp a/data b; cksum a/* b")
    session.gateway.restart()
    assert sh(session, "cksum a/* b") == digest
    assert (outside / "data").read_bytes() == bytes(3 * MIB)


@in_a_folder
def test_a_missing_or_damaged_blob_is_an_error_until_it_is_put_back(start, stored):
    session = Session(start())
    digest = sh(session, f"{fill('data', 2 * MIB)}; cksum data")
    printed(session.run("n = 7"))
    session.gateway.restart()
    [blob] = stored.path.glob("blobs/*/0")
    whole = blob.read_bytes()
    altered = whole[:-1] + bytes([whole[-1] ^ 1])
    for data, reason in [(altered, "damaged"), (whole[:-1], "damaged"), (None, "does not have")]:
        blob.unlink() if data is None else blob.write_bytes(data)
        for refused in send(session, "cksum data"), session.send("GET", "/files/data"):
            assert refused.status == 500
            assert '"/scratch/data"' in refused.message and reason in refused.message
    blob.write_bytes(whole)
    assert (sh(session, "cksum data"), printed(session.run("print(n)"))) == (digest, "7\n")


@in_a_folder
def test_an_outage_of_the_file_store_loses_nothing(start, stored):
    session = Session(start())
    digest = sh(session, f"{fill('data', 2 * MIB)}; cksum data")
    printed(session.run("n = 7"))
    aside = shutil.move(stored.path, f"{stored.path}-aside")
    stored.path.touch()
    # The first fails to store, and the second to restore.
    assert [send(session, "echo more >> data").status for _ in range(2)] == [503, 503]
    stored.path.unlink()
    shutil.move(aside, stored.path)
    assert (sh(session, "cksum data"), printed(session.run("print(n)"))) == (digest, "7\n")


@in_a_folder
def test_writes_that_leave_a_files_times_alone_are_stored(start):
    session = Session(start())
    sh(session, f"{fill('mapped', 2 * MIB)}; {fill('dated', 2 * MIB)}; touch -d 2020-01-01 dated")
    opened = "import mmap\nfile = open('mapped', 'r+b')\nview = mmap.mmap(file.fileno(), 0)\n"
    # Files that have been left alone for two seconds are not read again unless they change.
    printed(session.run(opened + "view[:3] = b'old'"))
    sh(session, "sleep 2.2")
    printed(session.run("view[:3] = b'new'"))
    sh(session, "printf new | dd of=dated conv=notrunc status=none; touch -d 2020-01-01 dated")
    session.gateway.restart()
    assert sh(session, "head -qc 3 mapped dated") == "newnew"


def test_a_retry_on_another_replica_runs_no_finished_command_again(start, upstream):
    first, second = start(), start()
    work = Work(first, upstream)
    work.stdout("true")
    command = "head -c 3000000 /dev/urandom >> /tmp/log; cksum /tmp/log"
    upstream.play([bash(command)], Status(529), [bash("cksum /tmp/log")], [text("Done.")])
    work.messages.append({"role": "user", "content": "Go."})
    assert first.post(work.request()).status == 529
    [*_, digest] = results(upstream.requests[-1])
    first.kill()
    message = Work(second, upstream).client.messages.create(**work.request())
    assert [result.stdout for result in contents(message)] == [digest, digest]
    assert digest.split()[1] == "3000000"
