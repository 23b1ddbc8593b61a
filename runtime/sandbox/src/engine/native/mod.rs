//! The user's own Python, in a Linux jail. The crate `toolcell-jail` makes the jail and enforces
//! the limits; this connects it to a session.

mod channel;
mod files;
mod inputs;
mod instance;
mod output;
mod workspace;

use std::{path::Path, sync::Arc, time::Duration};

use sha2::{Digest, Sha256};
use toolcell_jail::Setup;
use toolcell_stubs::Platform;

use super::{Engine, JailInfo, Workspace};
use crate::{Error, Limit, Limits, limit::MIB};
use workspace::{Jails, NativeWorkspace, READ_ONLY_FOLDERS};

/// The packages that the prompt names, if the Python has them.
const NOTABLE: &str = "pandas numpy polars duckdb pyarrow scipy sklearn statsmodels sympy networkx \
    torch matplotlib seaborn plotly PIL cv2 openpyxl xlsxwriter docx pptx pypdf pdfplumber \
    reportlab bs4 lxml yaml dateutil tabulate";

struct Native {
    platform: Platform,
    jails: Arc<Jails>,
    info: JailInfo,
}

/// Blocks until the fork server has imported `preload` and one session has been jailed on trial.
pub(crate) fn start(
    python: &Path,
    preload: &[String],
    limits: &Limits,
) -> Result<Box<dyn Engine>, Error> {
    let sources = toolcell_guest::SOURCES.iter();
    let jails = Arc::new(Jails::new(Setup {
        python: python.to_owned(),
        sources: sources
            .map(|&(name, text)| (name.into(), text.into()))
            .collect(),
        guest: "_toolcell.native.main".into(),
        preload: preload.to_vec(),
        read_only_folders: READ_ONLY_FOLDERS.map(Into::into).into(),
        most_sessions: limits.live_sessions,
        limits: toolcell_jail::Limits {
            cpu: Duration::from_secs_f64(limits.cpu_seconds),
            memory_bytes: limits.memory_mib * MIB,
            disk_bytes: limits.scratch_mib * MIB,
            processes: limits.processes,
        },
    }));
    let jail = jails.get()?;
    let info = JailInfo {
        python: jail.python().executable.clone(),
        version: jail.python().version,
        namespaces: jail.layers().namespaces.clone(),
        landlock: jail.layers().landlock.clone(),
        is_root: rustix::process::getuid().is_root(),
    };
    let packages = NOTABLE
        .split(' ')
        // It fails if it finds /proc and may not read it.
        .filter(|it| *it != "duckdb" || info.namespaces.is_ok())
        .filter(|it| jail.python().has_package(it));
    let platform = Platform::native(
        [info.version[0], info.version[1]],
        &Vec::from_iter(packages),
        ["/bin/bash", "/usr/bin/bash"]
            .iter()
            .any(|it| Path::new(it).exists()),
        info.namespaces.is_ok(),
    );
    Ok(Box::new(Native {
        platform,
        jails,
        info,
    }))
}

impl Engine for Native {
    fn image_hash(&self) -> [u8; 32] {
        let mut hash = Sha256::new_with_prefix(self.info.version);
        for (_, text) in toolcell_guest::SOURCES {
            hash.update(text);
        }
        hash.finalize().into()
    }

    fn platform(&self) -> Platform {
        self.platform.clone()
    }

    fn replays_exactly(&self) -> bool {
        false
    }

    fn workspace(&self) -> Box<dyn Workspace> {
        Box::new(NativeWorkspace::new(self.jails.clone()))
    }

    fn advice(&self, limit: Limit, limits: &Limits) -> String {
        match limit {
            Limit::Scratch => format!(
                "files may hold {} MiB, in 10,000 files and folders at most 64 deep. \
                 The newest ones past that are removed. Delete some, or write less.",
                limits.scratch_mib
            ),
            Limit::Sleep => format!(
                "the script would sleep, or wait for its threads and commands, for more than {} s \
                 in all. Wait less, or check again in a later run.",
                limits.sleep_seconds
            ),
            _ => limit.advice(limits),
        }
    }

    fn jail(&self) -> Option<&JailInfo> {
        Some(&self.info)
    }
}
