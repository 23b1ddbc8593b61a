//! The native engine, on the Python that `TOOLCELL_TEST_PYTHON` names, or else `python3`.
//!
//! What needs numpy, pandas or matplotlib is in `tests/python/test_native_packages.py`.

mod command;
mod containment;
mod hosts;
mod lifetime;
mod limits;
mod restores;
mod scripts;

use std::collections::BTreeMap;

use toolcell::{Engine, Limit, Policy, Runtime, RuntimeBuilder, Session};

use crate::library::{assert_has, catalog, echo, finish, input, printed, run};
use crate::support::{Folder, test_python};
use hosts::on_every_host;

fn builder(limits: &str) -> RuntimeBuilder {
    let policy = Policy::from_toml(&format!("[limits]\n{limits}")).unwrap();
    let native = Runtime::builder().engine(Engine::Native);
    native.python(test_python()).policy(policy)
}

fn runtime(limits: &str) -> Runtime {
    builder(limits).build().unwrap()
}

fn session(limits: &str) -> Session {
    runtime(limits).session(&catalog())
}

/// The living processes below `pid`, each with its depth.
fn descendants(pid: u32) -> BTreeMap<u32, usize> {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"));
    let mut found = BTreeMap::new();
    for thread in threads.into_iter().flatten().flatten() {
        for child in read(thread.path().join("children")).split_whitespace() {
            // A process that has given up its memory can run no more.
            if read(format!("/proc/{child}/status").into()).contains("VmRSS") {
                found.insert(child.parse().unwrap(), 1);
            }
            let below = descendants(child.parse().unwrap());
            found.extend(below.into_iter().map(|(pid, depth)| (pid, depth + 1)));
        }
    }
    found
}

fn own_descendants() -> BTreeMap<u32, usize> {
    descendants(std::process::id())
}

/// Whether there are only the keeper, the fork server, and the spare's supervisor and worker.
fn has_no_session() -> bool {
    let mut depths = Vec::from_iter(own_descendants().into_values());
    depths.sort();
    depths == [1, 1, 2, 3]
}

/// The spare's supervisor and worker, while the runtime has no session.
fn spare() -> Vec<u32> {
    eventually(has_no_session);
    let below_the_server = own_descendants().into_iter().filter(|it| it.1 > 1);
    below_the_server.map(|(pid, _)| pid).collect()
}

/// For what another process does in its own time.
#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if is_so() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it never came about");
}
