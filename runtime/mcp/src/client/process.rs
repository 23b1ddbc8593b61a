//! A server as a child process that does not outlive us.

use std::{ffi::OsStr, io, process::Stdio, time::Duration};

use tokio::{
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use crate::config::endpoint::Launch;

/// How long a server has to end after its stdin closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Process {
    child: Child,
    group: group::Group,
}

impl Process {
    pub(super) fn spawn(launch: &Launch) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut command = Command::new(&launch.command);
        command
            .args(&launch.args)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, value)| is_inherited(name, value)))
            .envs(launch.env.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        if let Some(cwd) = &launch.cwd {
            command.current_dir(cwd);
        }
        let group = group::Group::around(&mut command);
        let mut child = command.spawn()?;
        let (stdout, stdin) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .expect("both are piped");
        Ok((Self { child, group }, stdout, stdin))
    }

    /// Waits for the server to end by itself, and says how it did.
    pub(super) async fn ended(&mut self) -> String {
        match self.child.wait().await {
            Ok(status) => format!("it ended ({status})"),
            Err(error) => format!("it ended ({error})"),
        }
    }

    /// Ends the server and whatever it started. Its stdin should be closed first.
    /// Says how it ended if it needed no signal.
    pub(super) async fn stop(mut self) -> Option<String> {
        let ending = timeout(GRACE, self.ended()).await.ok();
        if ending.is_none() {
            self.group.terminate();
            let _ = timeout(GRACE, self.child.wait()).await;
        }
        self.group.kill().await;
        let _ = self.child.kill().await;
        ending
    }
}

/// A server sees what programs need to run and its own `env`, not the credentials of the others.
fn is_inherited(name: &OsStr, value: &OsStr) -> bool {
    const BASICS: &str = "HOME LANG LOGNAME PATH SHELL TERM TMPDIR TZ USER \
        NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE \
        APPDATA COMSPEC LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERPROFILE";
    // What `npx` and `uvx` need to fetch a server. A URL with an `@` holds a password.
    const ROUTES: &str = "ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY \
        NPM_CONFIG_REGISTRY PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL";
    let name = name.to_string_lossy().to_ascii_uppercase();
    let is_in = |list: &str| list.split(' ').any(|known| known == name);
    is_in(BASICS)
        || name.starts_with("LC_")
        || name.starts_with("XDG_")
        || (is_in(ROUTES) && !value.as_encoded_bytes().contains(&b'@'))
}

#[cfg(unix)]
mod group {
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::{Child, Command};

    /// Waits for a pipe that only we hold to close, then ends its own process group. Unlike a
    /// parent-death signal this reaches the real server behind `npx`, and works beyond Linux.
    const WATCHDOG: &str = "trap '' HUP TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

    /// A process group led by the watchdog. Without a shell there is none, and a server that
    /// ignores the end of its stdin survives our being killed.
    pub(super) struct Group(Option<Child>);

    impl Group {
        pub(super) fn around(command: &mut Command) -> Self {
            let watchdog = Command::new("/bin/sh")
                .args(["-c", WATCHDOG])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn();
            let group = Self(watchdog.ok());
            if let Some(leader) = group.leader() {
                command.process_group(leader.as_raw_pid());
            }
            group
        }

        pub(super) fn terminate(&self) {
            self.signal(Signal::TERM);
        }

        pub(super) async fn kill(self) {
            self.signal(Signal::KILL);
            if let Some(mut watchdog) = self.0 {
                let _ = watchdog.wait().await;
            }
        }

        /// The leader is not reaped before [`Self::kill`], so its id cannot have been reused.
        fn signal(&self, signal: Signal) {
            if let Some(leader) = self.leader() {
                let _ = kill_process_group(leader, signal);
            }
        }

        fn leader(&self) -> Option<Pid> {
            Pid::from_raw(self.0.as_ref()?.id()?.try_into().ok()?)
        }
    }
}

#[cfg(not(unix))]
mod group {
    pub(super) struct Group;

    impl Group {
        pub(super) fn around(_: &mut tokio::process::Command) -> Self {
            Self
        }

        pub(super) fn terminate(&self) {}

        pub(super) async fn kill(self) {}
    }
}
