"""The routes under /v1/skills, and `--skills`."""

import io
import random
import struct
import subprocess
import zipfile

import anthropic
import pytest
from anthropic.lib import files_from_dir

from .chat import sdk
from .file_store import part, send
from .process import clean_environment

OLD_BETA = "skills-2025-10-02"


def manifest(name="crates", description="Counts crates."):
    return f"---\nname: {name}\ndescription: {description}\n---\n# Use\n".encode()


FILES = {"SKILL.md": manifest(), "scripts/count.py": b"print(1)\n"}
PACKED = {f"crates/{path}": data for path, data in FILES.items()}


@pytest.fixture
def gateway(serve):
    return serve(api=None)


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for path, data in files.items():
            writer.writestr(path, data)
    return archive.getvalue()


def parts(files):
    return [part("files[]", data, path) for path, data in files.items()]


def create(gateway, files, **options):
    return send(gateway, "POST", "/v1/skills", *parts(files), **options)


def contents(gateway, id, version="latest"):
    download = sdk(gateway).beta.skills.versions.download(version, skill_id=id)
    with zipfile.ZipFile(io.BytesIO(download.read())) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def test_a_skill_and_its_versions_across_replicas(stored, tmp_path):
    one, other = stored.start(), stored.start()
    skills, versions = sdk(one).skills, sdk(other).skills.versions
    skill = skills.create(files=files_from_dir(write(tmp_path / "any", FILES)))
    assert (skill.type, skill.display_name, skill.source.type) == ("skill", "crates", "custom")
    assert list(sdk(other).skills.list()) == [skills.retrieve(skill.id)] == [skill]
    first = versions.retrieve("latest", skill_id=skill.id)
    assert (first.id, first.skill_id) == (skill.latest_version_id, skill.id)
    assert (first.name, first.description) == ("crates", "Counts crates.")

    second = versions.create(skill.id, files=[("SKILL.md", manifest(description="New."))])
    changed = skills.retrieve(skill.id)
    assert (changed.latest_version_id, changed.updated_at) == (second.id, second.created_at)
    assert list(versions.list(skill.id, limit=1)) == [second, first]
    assert contents(other, skill.id, first.id) == PACKED
    assert contents(one, skill.id) == {"crates/SKILL.md": manifest(description="New.")}
    with pytest.raises(anthropic.BadRequestError, match="must stay `crates`"):
        versions.create(skill.id, files=[("SKILL.md", manifest("boxes"))])
    with pytest.raises(anthropic.BadRequestError, match="by its id"):
        versions.delete("latest", skill_id=skill.id)

    assert versions.delete(second.id, skill_id=skill.id).skill_version_id == second.id
    assert skills.retrieve(skill.id) == skill and len(stored.sizes()) == 1
    with pytest.raises(anthropic.BadRequestError, match="only version"):
        versions.delete(first.id, skill_id=skill.id)
    assert contents(one, skill.id) == PACKED

    versions.create(skill.id, files=list(FILES.items()))
    assert skills.delete(skill.id).skill_id == skill.id
    assert stored.is_empty() and list(skills.list()) == []


def test_the_old_betas_shapes_and_its_way_to_delete(stored):
    gateway = stored.start()

    def old(method, path, *form):
        return send(gateway, method, f"/v1/skills{path}", *form, beta=f"other,{OLD_BETA}").json

    skill = old("POST", "", part("display_title", b"Crates"), *parts(PACKED))
    assert (skill["display_title"], skill["source"]) == ("Crates", "custom")
    path, first = f"/{skill['id']}", skill["latest_version"]
    second = old("POST", f"{path}/versions", *parts(PACKED))
    assert second["directory"] == "crates" and second["version"] > first
    assert old("GET", f"{path}/versions/{first}")["version"] == first
    page = old("GET", f"{path}/versions?limit=1")
    assert (page["data"], page["has_more"]) == ([second], True)

    for version in [first, second["version"]]:
        deleted = old("DELETE", f"{path}/versions/{version}")
        assert deleted == {"type": "skill_version_deleted", "id": version}
    assert [item["latest_version"] for item in old("GET", "")["data"]] == [None]
    assert list(sdk(gateway).skills.list()) == []
    assert old("DELETE", path) == {"type": "skill_deleted", "id": skill["id"]}
    assert stored.is_empty()


def test_another_keys_skill_is_as_an_unknown_one(serve, store):
    gateway = serve(store=store)
    skill = create(gateway, FILES, key="owner").json
    version = f"/versions/{skill['latest_version_id']}"
    requests = [("GET", path) for path in ["", "/versions", version, f"{version}/content"]]
    for method, path in [*requests, ("POST", "/versions"), ("DELETE", version), ("DELETE", "")]:
        form = parts(FILES) if method == "POST" else []
        answers = [
            send(gateway, method, f"/v1/skills/{id}{path}", *form, key="other")
            for id in [skill["id"], "skill_unknown", "%00"]
        ]
        assert {(answer.status, answer.message) for answer in answers} == {
            (404, answers[0].message)
        }
    assert list(sdk(gateway, "other").skills.list()) == []
    # Nor can its version be reached through a skill of one's own.
    own = create(gateway, FILES, key="third").json["id"]
    assert send(gateway, "GET", f"/v1/skills/{own}{version}/content", key="third").status == 404
    assert send(gateway, "GET", f"/v1/skills/{skill['id']}", key="owner").json == skill


def test_a_skill_is_the_same_however_it_was_packed(gateway):
    litter = {"crates/": b"", "crates/.DS_Store": b"x", "__MACOSX/crates/._SKILL.md": b"x"}
    from_windows = {path.replace("/", "\\"): data for path, data in PACKED.items()}
    for files in [
        FILES,
        {f"./Other name/{path}": data for path, data in FILES.items()},
        from_windows,
        {"skill.zip": zipped(FILES)},
        {"crates.skill": zipped(PACKED | litter)},
        {"skill.zip": zipped(from_windows)},
    ]:
        assert contents(gateway, create(gateway, files).json["id"]) == PACKED


def test_front_matter_as_people_write_it(gateway):
    for written, description in [
        (b"\xef\xbb\xbf" + manifest().replace(b"\n", b"\r\n"), "Counts crates."),
        (b"\n--- \nname: 'crates' # ours\ndescription: \"A: \\u00e9\"\n---", "A: é"),
        (manifest(description=">\n  One\n  line.\nmetadata:\n  tags: [a]"), "One line."),
        (manifest(description="|-\n  a < b\n  ---\n  c > d"), "a < b\n---\nc > d"),
        (manifest().replace(b"\n", b"\r"), "Counts crates."),
        (manifest(description="2048"), "2048"),
        (b"---\ndescription: Named by its folder.\n---\n", "Named by its folder."),
    ]:
        id = create(gateway, {"crates/SKILL.md": written}).json["id"]
        version = sdk(gateway).skills.versions.retrieve("latest", skill_id=id)
        assert (version.name, version.description) == ("crates", description)


def test_bad_front_matter_is_refused_with_its_cause(gateway):
    for written, reason in [
        (b"# No front matter\n", "between two lines of `---`"),
        (manifest().decode().encode("utf-16"), "UTF-8"),
        (manifest(description="Use when: asked"), "line 3"),
        (manifest().replace(b" ", "\xa0".encode()), "no-break space"),
        (manifest(description=""), "no `description`"),
        (manifest(description="x" * 1025), "longer than 1024"),
        (manifest(description="Say <b>hi</b>"), "XML tag"),
        (manifest(description='"a\\0b"'), "control character"),
        (manifest(description="x\nmore: " + "[" * 20_000), "within 16 KiB"),
        (b"---\ndescription: x\n---\n", "no `name`"),
        *((manifest(name), "lower-case") for name in ["Crates", "../up", "a" * 65, "''"]),
        (manifest("my-claude"), "must not contain `claude`"),
    ]:
        answer = create(gateway, {"SKILL.md": written})
        assert answer.status == 400 and "SKILL.md: " in answer.message and reason in answer.message


def test_no_path_leaves_the_skills_folder(gateway, tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    refused = [({"a.zip": zipped(FILES | {link: str(tmp_path).encode()})}, "is a link")]
    for path, reason in [
        ("../out.txt", "inside the skill's folder"),
        ("scripts/../../out.txt", "inside the skill's folder"),
        ("..\\out.txt", "inside the skill's folder"),
        (f"{tmp_path}/out.txt", "inside the skill's folder"),
        ("C:\\out.txt", "inside the skill's folder"),
        ("a\tb", "cannot be the path"),
        ("a" * 256, "each name in it 255"),
        ("./SKILL.md", "given twice"),
        ("scripts", "both a file and a folder"),
    ]:
        files = FILES | {path: b"x"}
        refused += [(files, reason), ({"a.zip": zipped(files)}, reason)]
    refused.append((PACKED | {"other/a.txt": b""}, "SKILL.md must be at the top"))
    refused.append(({"a.zip": zipped(FILES)[:-30]}, "the zip cannot be read"))
    for files, reason in refused:
        answer = create(gateway, files)
        assert answer.status == 400 and reason in answer.message, answer.message
    assert list(sdk(gateway).skills.list()) == [] and not list(tmp_path.rglob("out.txt"))


def test_a_skill_past_the_limits_is_refused(gateway):
    def claiming(archive, size, true_size):
        return archive.replace(struct.pack("<I", true_size), struct.pack("<I", size))

    large = zipped(FILES | {"zeros": bytes(30_000_001)})
    for files, status, reason in [
        ({"a.zip": large}, 400, "30 MB at most"),
        # Unpacking this would find it too short, so the refusal comes before any unpacking.
        ({"a.zip": claiming(large, 4_000_000_000, 30_000_001)}, 400, "30 MB at most"),
        ({"a.zip": claiming(large, 100, 30_000_001)}, 400, "the zip cannot be read"),
        ({"a.zip": zipped(FILES | dict.fromkeys(map(str, range(9_999)), b""))}, 400, "10000 files"),
        (FILES | {"zeros": bytes(30_000_000)}, 400, "30 MB at most"),
        (FILES | {"zeros": bytes(40_000_000)}, 413, "30 MB at most"),
    ]:
        answer = create(gateway, files)
        assert answer.status == status and reason in answer.message, answer.message


def test_skills_count_against_the_quota(stored):
    gateway = stored.start("--file-quota-mib", 1)
    files = FILES | {"noise": random.randbytes(600_000)}
    assert create(gateway, files).status == 200
    assert create(gateway, files).json["error"]["details"]["error_code"] == "storage_quota_exceeded"
    assert len(stored.sizes()) == len(list(sdk(gateway).skills.list())) == 1


def test_an_operators_skills_are_everyones_and_cannot_be_changed(serve, tmp_path):
    many = write(tmp_path / "many", PACKED | {"crates/.git/HEAD": b"", "notes/README.md": b""})
    (many / "crates/count.py").symlink_to("scripts/count.py")
    single = write(tmp_path / "single", {"SKILL.md": manifest("xlsx")})
    gateway, replica = (serve("--skills", many, "--skills", single) for _ in range(2))
    skills = sdk(gateway).skills
    own = [create(gateway, FILES).json["id"] for _ in range(2)][::-1]
    assert [skill.id for skill in skills.list(limit=1)] == [*own, "crates", "xlsx"]
    assert [skill.id for skill in skills.list(source="anthropic")] == ["xlsx"]
    assert list(sdk(replica, "other").skills.list()) == list(skills.list())[2:]
    assert contents(gateway, "crates") == PACKED | {"crates/count.py": b"print(1)\n"}

    (version,) = skills.versions.list("crates")
    for method, path in [
        ("DELETE", ""),
        ("DELETE", f"/versions/{version.id}"),
        ("POST", "/versions"),
    ]:
        form = parts(FILES) if method == "POST" else []
        assert send(gateway, method, f"/v1/skills/crates{path}", *form).status == 403
    write(many, {"crates/more.txt": b""})
    gateway.restart()
    assert skills.retrieve("crates").latest_version_id != version.id


def test_a_bad_skills_folder_stops_the_start(toolcell_binary, tmp_path):
    write(tmp_path, {"private.txt": b"x", "empty/README.md": b"", "bad/a/SKILL.md": b"text"})
    write(tmp_path / "twins", {"a/SKILL.md": manifest(), "b/SKILL.md": manifest()})
    (write(tmp_path / "linked", FILES) / "out").symlink_to("../private.txt")
    for folder, reason in [
        ("missing", "missing: No such file"),
        ("empty", "has a SKILL.md"),
        ("bad", "bad/a: SKILL.md: it must start"),
        ("twins", "also named `crates`"),
        ("linked", "out: this link leads out"),
    ]:
        command = [toolcell_binary, "serve", "--store", "sqlite::memory:", "--skills", folder]
        done = subprocess.run(
            [*command, "--listen", "127.0.0.1:0"],
            cwd=tmp_path,
            env=clean_environment(),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode != 0 and reason in done.stderr, done.stderr
