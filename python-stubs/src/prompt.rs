//! What a model is told before it sees the tools.

use std::sync::Arc;

use crate::Convention;

const MOST_PACKAGES: usize = 30;

/// The limits that a prompt states.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PromptLimits {
    /// CPU time of one run.
    pub cpu_seconds: f64,
    /// Sleeping in one run.
    pub sleep_seconds: f64,
    /// Tool calls in one run.
    pub calls: u64,
    /// Memory of the session.
    pub memory_mib: u64,
    /// Output of one run, on each stream.
    pub output_kib: u64,
}

/// What scripts run on. The default is the wasm engine with no packages.
#[derive(Clone, Debug, Default)]
pub struct Platform(Option<Arc<str>>);

impl Platform {
    /// The wasm engine, with these packages.
    pub fn wasm(packages: &[&str]) -> Self {
        Self((!packages.is_empty()).then(|| {
            let packages = list(packages);
            let text = format!(
                "3.14 sandbox (32-bit) with the standard library and scratch files, \
                 but no network, processes or threads. {packages}"
            );
            text.into()
        }))
    }

    /// The native engine, with the major and minor version of its Python.
    pub fn native(version: [u8; 2], packages: &[&str], has_bash: bool, has_tmp: bool) -> Self {
        let ([major, minor], packages) = (version, list(packages));
        let bash = if has_bash { " (bash too)" } else { "" };
        let temporary = match has_tmp {
            true => "/tmp",
            false => "$TMPDIR, and not in /tmp",
        };
        let text = format!(
            "{major}.{minor} sandbox on Linux, with threads and subprocesses{bash}, but no network. \
             Write files in the working folder or {temporary}. {packages}"
        );
        Self(Some(text.into()))
    }
}

fn list(packages: &[&str]) -> String {
    match packages[..packages.len().min(MOST_PACKAGES)].join(", ") {
        names if names.is_empty() => "Packages cannot be installed.".into(),
        names => format!("Its packages include {names}; no more can be installed."),
    }
}

pub(crate) fn sandbox(platform: &Platform, limits: &PromptLimits) -> String {
    let platform = platform.0.as_deref().unwrap_or(
        "3.14 sandbox (32-bit) with the standard library and scratch files, \
         but no network, processes, threads or third-party packages.",
    );
    let PromptLimits {
        cpu_seconds,
        sleep_seconds,
        calls,
        memory_mib,
        output_kib,
    } = limits;
    format!(
        "Code runs in a Python {platform} asyncio and json are imported, \
         and top-level await works. Variables persist between runs.\n\
         Only printed output comes back, so process data in code and print just what you need.\n\
         Limits per run: {cpu_seconds} s CPU, {sleep_seconds} s sleep, {calls} tool calls, \
         {memory_mib} MiB memory, {output_kib} KiB output.\n"
    )
}

pub(crate) fn calling(convention: Convention) -> String {
    let calls = match convention {
        Convention::Values => {
            "Tools are global async functions: `await tool(name=value)` returns Python values, \
             already parsed. Use asyncio.gather for independent calls."
        }
        Convention::Hosted => {
            "Tools are global async functions that take one dict: `await tool({\"name\": value})` \
             always returns a str, so json.loads it if it is JSON. Use asyncio.gather for \
             independent calls."
        }
        Convention::Blocking => {
            "Tools are global functions, called without await: `tool(name=value)` returns Python \
             values, already parsed, whose dicts also allow `result.key`."
        }
    };
    format!(
        "{calls} A failed call raises ToolError. TypedDicts are plain dicts: their classes do not exist.\n"
    )
}

/// Gives no count, so that the prompt, and a cache of it, outlives changes to deferred tools.
pub(crate) fn searching(convention: Convention) -> String {
    let keyword = if convention == Convention::Blocking {
        ""
    } else {
        "await "
    };
    format!(
        "More tools exist than are listed. `{keyword}search_tools(query, limit=5, regex=False)` \
         finds them, as dicts with \"name\" and \"definition\". Print a definition, then call the \
         tool by its name.\n"
    )
}
