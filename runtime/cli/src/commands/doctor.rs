//! `toolcell doctor`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use toolcell::{JailInfo, Policy, Toolbox};

use crate::{engine::EngineArgs, terminal};

/// The exit code when the native engine cannot run here.
const UNFIT: u8 = 1;

const ALLOW_NAMESPACES: &str = "Allow user namespaces. On Ubuntu: an AppArmor profile with `userns` \
    for this program, or `sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In Docker: a \
    seccomp profile that allows unshare, clone, mount, umount2 and pivot_root. Anywhere: \
    `sysctl user.max_user_namespaces` above 0.";
const ENABLE_LANDLOCK: &str =
    "Use Linux 5.13 or later, with `landlock` in the kernel's `lsm=` list.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Python to try [default: python3]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Print the findings as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Findings {
    ok: bool,
    error: Option<String>,
    python: Option<Python>,
    layers: Layers,
    landlock_abi: Option<u8>,
    weaker: Vec<String>,
    advice: Vec<&'static str>,
}

#[derive(Serialize)]
struct Python {
    path: String,
    version: String,
}

#[derive(Default, Serialize)]
struct Layers {
    seccomp: bool,
    namespaces: bool,
    landlock: bool,
}

pub(crate) async fn run(args: Args) -> Result<u8> {
    let findings = match try_jail(args.python).await {
        Ok(jail) => Findings::of(&jail),
        Err(error) => Findings::of_failure(format!("{error:#}")),
    };
    match args.json {
        true => terminal::print_json(&findings)?,
        false => terminal::print(&findings.text())?,
    }
    Ok(if findings.ok { 0 } else { UNFIT })
}

async fn try_jail(python: Option<PathBuf>) -> Result<JailInfo> {
    let runtime = EngineArgs::native(python)
        .runtime(Policy::default(), None)
        .await?;
    let result = runtime.run("pass", &Toolbox::new()).await?;
    let said = result.stderr.lines().last().unwrap_or_default();
    ensure!(result.return_code == 0, "an empty script failed: {said}");
    runtime.jail().cloned().context("the engine has no jail")
}

impl Findings {
    fn of(jail: &JailInfo) -> Self {
        let [major, minor, micro] = jail.version;
        let mut findings = Self {
            ok: true,
            python: Some(Python {
                path: jail.python.display().to_string(),
                version: format!("{major}.{minor}.{micro}"),
            }),
            layers: Layers {
                seccomp: true,
                namespaces: jail.namespaces.is_ok(),
                landlock: jail.landlock.is_ok(),
            },
            landlock_abi: jail.landlock.clone().ok(),
            ..Self::default()
        };
        if let Err(reason) = &jail.namespaces {
            findings.weaker.push(format!(
                "No namespaces ({reason}). Scripts can learn whether a host file or process exists. \
                 They have $TMPDIR in place of /tmp, and no /proc or /dev/shm. DuckDB fails."
            ));
            findings.advice.push(ALLOW_NAMESPACES);
        }
        match &jail.landlock {
            Err(reason) => {
                let fact =
                    format!("No Landlock ({reason}). Mounts alone keep scripts from host files.");
                findings.weaker.push(fact);
                findings.advice.push(ENABLE_LANDLOCK);
            }
            Ok(1) => {
                let fact = "This Landlock lets no file be renamed or linked into another folder.";
                findings.weaker.push(fact.into());
                findings.advice.push("Use Linux 5.19 or later.");
            }
            Ok(_) => {}
        }
        if jail.is_root || jail.namespaces.is_err() {
            let fact =
                "Only sampling limits the number of processes, so a script can briefly pass it.";
            findings.weaker.push(fact.into());
            findings.advice.push(match jail.namespaces {
                Ok(()) => "Run as an ordinary user, or in a cgroup with `pids.max`.",
                Err(_) => "Run in a cgroup with `pids.max`, as `docker run --pids-limit` does.",
            });
        }
        findings
    }

    fn of_failure(error: String) -> Self {
        let lacks_layers = error.contains("namespaces or Landlock");
        let advice = [ALLOW_NAMESPACES, ENABLE_LANDLOCK];
        Self {
            error: Some(error),
            advice: advice.into_iter().filter(|_| lacks_layers).collect(),
            ..Self::default()
        }
    }

    fn text(&self) -> String {
        let mut text = match &self.error {
            Some(error) => format!("The native engine cannot run here: {error}\n"),
            None => "The native engine works here.\n".into(),
        };
        if let Some(Python { path, version }) = &self.python {
            let state = |is_on| if is_on { "in force" } else { "missing" };
            let abi = self.landlock_abi.map(|abi| format!(", ABI {abi}"));
            text += &format!(
                "\nPython      {version} at {path}\nseccomp     {}\nnamespaces  {}\nLandlock    {}{}\n",
                state(self.layers.seccomp),
                state(self.layers.namespaces),
                state(self.layers.landlock),
                abi.unwrap_or_default(),
            );
        }
        text + &section("Weaker on this host", &self.weaker)
            + &section("What to change", &self.advice)
    }
}

fn section(title: &str, items: &[impl AsRef<str>]) -> String {
    let lines: String = items
        .iter()
        .map(|it| format!("- {}\n", it.as_ref()))
        .collect();
    match lines.is_empty() {
        true => lines,
        false => format!("\n{title}:\n{lines}"),
    }
}
