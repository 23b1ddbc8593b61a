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

/// Runs with 2 GB of address space, and enough processor time to compile the interpreter.
fn confined(folder: &Folder, arguments: &str) -> Finished {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("ulimit -v 2000000 && ulimit -t 200 && exec \"$0\" {arguments}"),
    ]);
    // On many cores, thread stacks and arenas alone would fill it.
    command.envs(
        [
            "RAYON_NUM_THREADS",
            "TOKIO_WORKER_THREADS",
            "MALLOC_ARENA_MAX",
        ]
        .map(|name| (name, "2")),
    );
    Finished::of(command.arg(binary()).current_dir(folder.path("")))
}

#[test]
fn it_runs_in_a_small_address_space() {
    let folder = Folder::new();
    folder.write("a.py", "print(len(bytes(200 * 2**20)) >> 20)\nbytes(2**30)");
    let result = confined(&folder, "run a.py --json").json();
    assert_eq!(
        (&result["stdout"], &result["limit"]),
        (&"200\n".into(), &"memory".into())
    );
}

#[test]
fn input_past_a_limit_is_refused_in_little_memory() {
    let tool =
        |name: usize, schema: &str| format!(r#"{{"name": "t{name}", "input_schema": {schema}}}"#);
    let nested = format!("{}{{}}{}", r#"{"not":"#.repeat(50_000), "}".repeat(50_000));
    let many: Vec<_> = (0..100_000).map(|name| tool(name, "{}")).collect();
    let folder = Folder::new();
    folder
        .write("a.py", "await t0()")
        .write("one.json", format!("[{}]", many[0]))
        .write("many.json", format!("[{}]", many.join(",")))
        .write("nested.json", format!("[{}]", tool(0, &nested)))
        .write(
            "huge.json",
            format!(
                r#"[{{"tool": "t0", "result": "{}"}}]"#,
                "x".repeat(65 << 20)
            ),
        );

    assert_eq!(
        confined(&folder, "run /dev/zero --json").json()["limit"],
        "code"
    );
    assert_eq!(
        confined(
            &folder,
            "run a.py --tools one.json --replies huge.json --json"
        )
        .json()["limit"],
        "result"
    );
    confined(&folder, "run a.py --tools many.json").assert_refused(&["many.json", "100000 tools"]);
    confined(&folder, "run a.py --tools nested.json").assert_refused(&["nested.json", "100"]);
}
