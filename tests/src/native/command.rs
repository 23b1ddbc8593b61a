//! The flags that choose the engine, and `toolcell doctor`.

use serde_json::json;

use super::hosts::{Without, deprive};
use super::*;
use crate::support::Finished;

fn toolcell(arguments: &str, missing: &[Without]) -> Finished {
    let folder = Folder::new();
    folder.write("script.py", "import sys\nprint('wave' in sys.modules)");
    let mut command = folder.command(arguments);
    deprive(command.arg("--python").arg(test_python()), missing);
    Finished::of(&mut command)
}

#[test]
fn preloaded_modules_are_there_before_the_script() {
    assert_eq!(
        toolcell("run script.py --engine native", &[]).success(),
        "False\n"
    );
    let preloading = toolcell("run script.py --engine native --preload wave", &[]);
    assert_eq!(preloading.success(), "True\n");
}

#[test]
fn the_token_harness_runs_its_scripts_on_the_chosen_engine() {
    let arguments = "bench tokens --task budget --json";
    let code = |run: Finished| run.json()["tasks"][0]["modes"]["code"].clone();
    let native = code(toolcell(&format!("{arguments} --engine native"), &[]));
    let wasm = code(Folder::new().run(arguments));
    assert_eq!(native["output_tokens"], wasm["output_tokens"]);
    // Only the prompt differs.
    assert_ne!(native["input_tokens"], wasm["input_tokens"]);
}

#[test]
fn without_namespaces_and_landlock_the_start_is_refused() {
    let missing = [Without::Namespaces, Without::Landlock];
    let refused = toolcell("run script.py --engine native", &missing);
    refused.assert_refused(&["user namespaces", "Landlock"]);
    assert_eq!(refused.stdout, "");

    let doctor = toolcell("doctor", &missing);
    assert_eq!(doctor.code, Some(1));
    assert_has(
        &doctor.stdout,
        &["cannot run here", "Allow user namespaces", "lsm="],
    );
}

#[test]
fn a_python_or_a_preload_that_does_not_work_is_named_in_one_line() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    let old = r#"{"version": [3, 10, 13], "executable": "old", "paths": [], "environment": []}"#;
    folder
        .write("script.py", "")
        .write("old", format!("#!/bin/sh\necho '{old}'"));
    folder.write("broken", "#!/bin/sh\necho 'no such version' >&2");
    for name in ["old", "broken"] {
        std::fs::set_permissions(folder.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let with = |python| folder.run(&format!("run script.py --engine native --python {python}"));
    for (run, parts) in [
        (with("./absent"), ["./absent", "No such file"]),
        (with("./old"), ["is Python 3.10.13", "3.11 to 3.14"]),
        (with("./broken"), ["./broken", "no such version"]),
        (
            toolcell("run script.py --engine native --preload absent", &[]),
            ["cannot preload absent", "No module named"],
        ),
        (
            toolcell("run script.py", &[]),
            ["--python", "--engine native"],
        ),
    ] {
        run.assert_refused(&parts);
        assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
    }
}

#[test]
fn the_doctor_names_the_layers_in_force() {
    let real = toolcell("doctor --json", &[]).json();
    assert_eq!(
        (&real["ok"], &real["layers"]["seccomp"]),
        (&json!(true), &json!(true))
    );
    for (missing, name, other) in [
        (Without::Namespaces, "namespaces", "landlock"),
        (Without::Mounts, "namespaces", "landlock"),
        (Without::Landlock, "landlock", "namespaces"),
    ] {
        if real["layers"][other] == true {
            let found = toolcell("doctor --json", &[missing]).json();
            assert_eq!(
                found["layers"],
                json!({"seccomp": true, name: false, other: true})
            );
            assert_has(&found["weaker"][0].to_string().to_lowercase(), &[name]);
            assert_has(
                toolcell("doctor", &[missing]).success(),
                &["missing", "What to change"],
            );
        }
    }
}
