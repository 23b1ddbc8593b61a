//! Imitates other hosts, in child processes of the test: as another user, and with a seccomp filter
//! that takes away user namespaces or Landlock.

use std::os::unix::{fs::chown, process::CommandExt};
use std::process::Command;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;
use crate::support::Finished;

const CHILD: &str = "TOOLCELL_TEST_CHILD";
const NOBODY: u32 = 65534;
/// One that every user can read.
const SYSTEM_PYTHON: &str = "/usr/bin/python3";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Without {
    Namespaces,
    /// As on Ubuntu, which grants a user namespace and then refuses what it is for.
    Mounts,
    Landlock,
}

/// Makes `command` run as if the kernel lacked these.
pub(super) fn deprive(command: &mut Command, missing: &[Without]) {
    let filter = |without: &Without| -> BpfProgram {
        let (number, errno) = match without {
            Without::Namespaces => (libc::SYS_unshare, libc::EPERM),
            Without::Mounts => (libc::SYS_mount, libc::EACCES),
            Without::Landlock => (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
        };
        let (rules, refuse) = (
            [(number, vec![])].into(),
            SeccompAction::Errno(errno as u32),
        );
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture);
        filter.unwrap().try_into().unwrap()
    };
    let filters: Vec<_> = missing.iter().map(filter).collect();
    let apply = move || match filters
        .iter()
        .all(|it| seccompiler::apply_filter(it).is_ok())
    {
        true => Ok(()),
        false => Err(std::io::Error::last_os_error()),
    };
    // SAFETY: `apply_filter` makes two system calls and allocates nothing.
    unsafe { command.pre_exec(apply) };
}

/// This program, to run only the test that calls this. That test finds `role` in [`role`].
pub(super) fn this_test_again(role: &str) -> Command {
    // By this path, another user can run it from a folder that is closed to them.
    let mut command = Command::new("/proc/self/exe");
    let name = std::thread::current().name().unwrap().to_owned();
    command.args(["--exact", &name, "--nocapture", "--test-threads=2"]);
    command.env(CHILD, role).current_dir("/");
    command
}

pub(super) fn role() -> Option<String> {
    std::env::var(CHILD).ok()
}

/// Runs `test` with both layers and with each alone, as this user and, under root, as an ordinary
/// one. Each run is a process of its own, with a temporary folder of its own.
pub(super) async fn on_every_host(test: impl AsyncFnOnce()) {
    if role().is_some() {
        // So that `descendants` finds processes whose parents have ended.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
        return test().await;
    }
    let real = runtime("").jail().unwrap().clone();
    let mut hosts = vec![vec![]];
    if real.namespaces.is_ok() && real.landlock.is_ok() {
        hosts.extend([vec![Without::Namespaces], vec![Without::Landlock]]);
    } else {
        eprintln!("only one jail is tested, because this machine lacks a layer: {real:?}");
    }
    let mut users = vec![None];
    if real.is_root && builder("").python(SYSTEM_PYTHON).build().is_ok() {
        users.push(Some(NOBODY));
    } else if real.is_root {
        eprintln!("only root is tested, because {SYSTEM_PYTHON} is not Python 3.11 to 3.14");
    }

    for user in users {
        for missing in &hosts {
            let temporary = Folder::new();
            let mut command = this_test_again("host");
            command.env("TMPDIR", temporary.path(""));
            if let Some(user) = user {
                chown(temporary.path(""), Some(user), Some(user)).unwrap();
                command.uid(user).gid(user).env("HOME", temporary.path(""));
                command.env("TOOLCELL_TEST_PYTHON", SYSTEM_PYTHON);
            }
            deprive(&mut command, missing);
            let Finished { stdout, stderr, .. } = Finished::of(&mut command);
            let passed = stdout.contains("test result: ok. 1 passed");
            assert!(
                passed,
                "as {user:?}, without {missing:?}:\n{stdout}{stderr}"
            );
        }
    }
}
