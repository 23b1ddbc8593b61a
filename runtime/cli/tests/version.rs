//! Cargo builds a package's binary for `cargo test` only if the package has an integration test.
//! The end-to-end tests in the workspace's `tests/` rely on this one for that.

use std::process::Command;

#[test]
fn the_binary_states_its_version() {
    let mut toolcell = Command::new(env!("CARGO_BIN_EXE_toolcell"));
    let output = toolcell.arg("--version").output().unwrap();
    let expected = format!("toolcell {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}
