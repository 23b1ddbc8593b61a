//! The engine on machines that are new, damaged or confined. Each case compiles the interpreter.

use std::process::Command;

use crate::support::{Finished, Folder, binary};

fn run_with_cache(folder: &Folder, cache: &str) -> String {
    let run = Finished::of(
        folder
            .command("run a.py")
            .env("TOOLCELL_CACHE_DIR", folder.path(cache)),
    );
    assert_eq!(run.success(), "2\n");
    run.stderr
}

#[test]
fn the_first_run_compiles_and_a_bad_cache_costs_only_time() {
    let folder = Folder::new();
    folder.write("a.py", "print(1 + 1)");
    assert!(run_with_cache(&folder, "cache").contains("compiling"));
    assert_eq!(run_with_cache(&folder, "cache"), "");

    let mut files = std::fs::read_dir(folder.path("cache"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let entry = files
        .find(|path| path.extension().is_some_and(|it| it == "cwasm"))
        .unwrap();
    let mut damaged = std::fs::read(&entry).unwrap();
    damaged[0x1000..0x80_0000].fill(0xcc);
    std::fs::write(&entry, &damaged).unwrap();
    run_with_cache(&folder, "cache");
    assert!(std::fs::read(&entry).ok() != Some(damaged));

    // Not even root can make a folder inside a file.
    assert!(run_with_cache(&folder, "a.py/cache").contains("cannot cache"));
}

#[test]
fn it_runs_in_a_small_address_space() {
    let folder = Folder::new();
    folder.write("a.py", "print(len(bytes(200 * 2**20)) >> 20)\nbytes(2**30)");
    let mut confined = Command::new("sh");
    confined.args(["-c", "ulimit -v 2000000 && exec \"$0\" run \"$1\" --json"]);
    // On many cores, thread stacks and arenas alone would fill it.
    confined.envs(
        [
            "RAYON_NUM_THREADS",
            "TOKIO_WORKER_THREADS",
            "MALLOC_ARENA_MAX",
        ]
        .map(|name| (name, "2")),
    );
    let result = Finished::of(confined.arg(binary()).arg(folder.path("a.py"))).json();
    assert_eq!(
        (&result["stdout"], &result["limit"]),
        (&"200\n".into(), &"memory".into())
    );
}
