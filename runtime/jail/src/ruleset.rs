//! Landlock's rules: what a session may do with each file that it can name.

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::process::{Resource, getrlimit};

use crate::{
    Error,
    step::{Argument, Step, call},
    view::{DEVICES, View},
};

/// Later versions add nothing that the seccomp filter leaves open.
const NEWEST_USED: u8 = 6;
const RULE_PATH_BENEATH: i32 = 1;

/// Found by trying each, because some kernels report a version whose rights they refuse.
pub(crate) fn newest_version() -> Result<u8, String> {
    (1..=NEWEST_USED)
        .rfind(|version| denying_all(abi(*version)).is_ok())
        .ok_or_else(|| "this kernel lacks it, or it is disabled".into())
}

fn abi(version: u8) -> ABI {
    i32::from(version).into()
}

fn denying_all(abi: ABI) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V4 {
        ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
    }
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    ruleset.create()
}

/// A session's rules, for its worker to apply.
pub(crate) fn build(
    version: u8,
    view: &View,
    read_only: &[PathBuf],
    writable: &[PathBuf],
) -> Result<OwnedFd, Error> {
    let abi = abi(version);
    let failed = |error: RulesetError| Error::Kernel(format!("Landlock refused a rule: {error}"));
    let mut ruleset = denying_all(abi).map_err(failed)?;
    let mut allow = |path: &Path, mut access: BitFlags<AccessFs>| {
        // A path that has gone needs no rule.
        let Ok(opened) = PathFd::new(path) else {
            return Ok(());
        };
        if !path.is_dir() {
            access &= AccessFs::from_file(abi);
        }
        let rule = PathBeneath::new(opened, access);
        (&mut ruleset).add_rule(rule).map(|_| ()).map_err(failed)
    };

    for path in view.trees.iter().chain(read_only) {
        allow(path, AccessFs::from_read(abi))?;
    }
    for device in DEVICES {
        allow(Path::new(device), AccessFs::ReadFile | AccessFs::WriteFile)?;
    }
    let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
    for path in writable {
        allow(path, AccessFs::from_all(abi) & !devices)?;
    }
    Option::from(ruleset).ok_or_else(|| Error::Kernel("Landlock made no ruleset".into()))
}

/// The worker's steps. They add the places that exist only in its namespaces.
pub(crate) fn steps(has_namespaces: bool) -> Vec<Step> {
    // A rule names its path by a descriptor, whose number must be known here. The worker closes
    // those below 1,024, and has the host's limit on them.
    let limit = getrlimit(Resource::Nofile).current;
    let place = limit.map_or(1024, |limit| limit.min(1024)) as i32 - 1;

    let places: &[(&str, AccessFs)] = match has_namespaces {
        true => &[
            ("/", AccessFs::ReadDir),
            ("/etc", AccessFs::ReadFile),
            ("/proc", AccessFs::ReadFile),
        ],
        false => &[],
    };
    let mut steps = Vec::new();
    for &(path, access) in places {
        let what = format!("let Landlock allow {path}");
        let rule = [&(access as u64).to_ne_bytes()[..], &place.to_ne_bytes()].concat();
        let ruleset = Argument::Ruleset;
        steps.extend([
            call!(&what, SYS_openat, libc::AT_FDCWD, path, libc::O_PATH),
            call!(&what, SYS_dup3, Argument::Opened, place, 0),
            call!(
                &what,
                SYS_landlock_add_rule,
                ruleset,
                RULE_PATH_BENEATH,
                rule,
                0
            ),
        ]);
    }
    steps.push(call!(
        "apply Landlock",
        SYS_landlock_restrict_self,
        Argument::Ruleset,
        0
    ));
    steps
}
