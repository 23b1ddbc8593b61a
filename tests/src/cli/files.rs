use super::project;

#[test]
fn files_go_in_and_those_written_come_out() {
    let folder = project(
        "
import pathlib
pathlib.Path('réports/2026').mkdir(parents=True)
pathlib.Path('réports/2026/a.bin').write_bytes(open('a.bin', 'rb').read()[::-1])
open('in/b.txt', 'a').write(' and more')
raise SystemExit(5)",
    );
    folder
        .write("year=2026/a.bin", b"\xff\r\n\0")
        .write("other.txt", "text")
        .write("out/in/b.txt", "old");
    let run =
        folder.run("run script.py --file year=2026/a.bin --file in/b.txt=other.txt --out-dir out");
    assert_eq!(run.code, Some(5), "{run:?}");
    assert_eq!(
        std::fs::read(folder.path("out/réports/2026/a.bin")).unwrap(),
        b"\0\n\r\xff"
    );
    assert_eq!(folder.read("out/in/b.txt"), "text and more");
    assert_eq!(folder.read("other.txt"), "text");
    assert!(!folder.path("out/a.bin").exists());
}

#[test]
fn input_files_must_fit_and_have_distinct_names() {
    let folder = project("import os; print(os.path.getsize('fits'))");
    folder.write("policy.toml", "[limits]\nscratch_mib = 1");
    folder
        .write("fits", vec![0; 1_000_000])
        .write("large", vec![0; (1 << 20) + 1])
        .write("a/fits", "");
    let run = |flags| folder.run(&format!("run script.py --policy policy.toml {flags}"));
    assert_eq!(run("--file fits").success(), "1000000\n");
    run("--file large").assert_refused(&["large", "scratch_mib = 1"]);
    run("--file fits --file a/fits").assert_refused(&["two files", "NAME=PATH"]);
    run("--file absent").assert_refused(&["cannot read absent"]);
    run("--out-dir fits").assert_refused(&["cannot create the folder fits"]);
}

#[test]
fn a_scripts_names_do_not_climb_out() {
    let folder = project("");
    let names = [
        "../escaped",
        "../../escaped",
        folder.path("escaped").to_str().unwrap(),
        "kept",
    ]
    .map(String::from);
    let code = format!(
        "for name in {names:?}:\n    try: open(name, 'w').write('x')\n    except OSError: pass"
    );
    folder
        .write("script.py", code)
        .run("run script.py --out-dir deep/out")
        .success();
    assert_eq!(folder.read("deep/out/kept"), "x");
    assert!(!folder.path("escaped").exists() && !folder.path("deep/escaped").exists());
}

#[cfg(unix)]
#[test]
fn links_in_the_folder_are_not_followed() {
    use std::os::unix::fs::symlink;
    let folder = project(
        "
import os
os.mkdir('folder')
for name in 'file', 'dangling', 'folder/new', 'hard', 'plain': open(name, 'w').write('script')
print('done')",
    );
    folder.write("outside/file", "mine").write("out/.keep", "");
    symlink("../outside/file", folder.path("out/file")).unwrap();
    symlink("../outside/new", folder.path("out/dangling")).unwrap();
    symlink("../outside", folder.path("out/folder")).unwrap();
    std::fs::hard_link(folder.path("outside/file"), folder.path("out/hard")).unwrap();

    let run = folder.run("run script.py --out-dir out");
    run.assert_refused(&["3 of the script's files"]);
    assert_eq!(run.stdout, "done\n");
    assert_eq!(folder.read("outside/file"), "mine");
    assert!(!folder.path("outside/new").exists());
    assert_eq!(
        [folder.read("out/hard"), folder.read("out/plain")],
        ["script"; 2]
    );
}
