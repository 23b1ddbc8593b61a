use crate::support::cases::{self, Case};
use crate::support::{Finished, Folder};

fn fault(case: &Case, policy: &str, flags: &[&str]) -> Option<String> {
    let folder = Folder::new();
    folder
        .write("script.py", &case.code)
        .write("policy.toml", policy);
    folder
        .write("tools.json", case.tools.get())
        .write("replies.json", case.replies.get());
    let mut command = folder.command(
        "run script.py --tools tools.json --replies replies.json --policy policy.toml --json",
    );
    let run = Finished::of(command.args(flags));
    if run.code != Some(0) {
        return Some(format!(
            "toolcell exited with {:?}: {}",
            run.code, run.stderr
        ));
    }
    let result = run.json();
    let stream = |name| result[name].as_str().unwrap();
    case.fault(
        stream("stdout"),
        stream("stderr"),
        result["return_code"].as_i64().unwrap(),
    )
}

#[test]
fn scripts_give_what_cpython_gives() {
    cases::assert_all(&cases::scripts(), |case| fault(case, "", &[]));
}

/// The added line never runs, but makes the check before the first write read the whole script.
#[test]
fn the_check_before_the_first_write_changes_no_script() {
    let mut scripts = cases::scripts();
    for case in &mut scripts {
        case.code += "\nif not __name__: undefined_name\n";
    }
    cases::assert_all(&scripts, |case| fault(case, "", &[]));
}

#[test]
fn runaway_scripts_end_in_a_result() {
    cases::assert_all(&cases::runaways(), |case| {
        fault(case, cases::SHORT_CPU, &[])
    });
}

#[cfg(target_os = "linux")]
mod native {
    use super::*;

    fn fault(case: &Case, policy: &str) -> Option<String> {
        let python = crate::support::test_python();
        super::fault(case, policy, &["--engine", "native", "--python", &python])
    }

    #[test]
    fn scripts_give_what_cpython_gives() {
        cases::assert_all(&cases::scripts(), |case| fault(case, ""));
    }

    #[test]
    fn runaway_scripts_end_in_a_result() {
        cases::assert_all(&cases::runaways(), |case| fault(case, cases::SHORT_CPU));
    }
}
