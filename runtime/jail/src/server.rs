//! The host's end of the fork server, `_jail/server.py`.

use std::{
    fs::{self, File},
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::{Child, Command},
    sync::Arc,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
    net::{
        AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown,
        SocketFlags, SocketType,
    },
};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    error::last_words,
    keeper::Keeper,
    step::{self, Step},
};

const SOURCES: [(&str, &str); 7] = [
    (
        "toolcell_fork_server.py",
        include_str!("../python/toolcell_fork_server.py"),
    ),
    (
        "_jail/__init__.py",
        include_str!("../python/_jail/__init__.py"),
    ),
    ("_jail/broker.py", include_str!("../python/_jail/broker.py")),
    (
        "_jail/children.py",
        include_str!("../python/_jail/children.py"),
    ),
    ("_jail/server.py", include_str!("../python/_jail/server.py")),
    (
        "_jail/session.py",
        include_str!("../python/_jail/session.py"),
    ),
    ("_jail/steps.py", include_str!("../python/_jail/steps.py")),
];

const ENVIRONMENT: [(&str, &str); 15] = [
    ("LANG", "C.UTF-8"),
    ("TZ", "UTC"),
    ("USER", "sandbox"),
    ("MPLBACKEND", "Agg"),
    // Without namespaces git and Node find their files in /etc, and stop as they may not read them.
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("OPENSSL_CONF", "/dev/null"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // So that sets of strings have the same order when a session is replayed.
    ("PYTHONHASHSEED", "0"),
    ("PYTHONUTF8", "1"),
    // Pools of threads do not survive a fork, and would count against the limits.
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
    ("MKL_NUM_THREADS", "1"),
    ("NUMEXPR_NUM_THREADS", "1"),
    ("POLARS_MAX_THREADS", "1"),
    // scikit-learn's `n_jobs=-1` would start a Python for each processor, and pass the memory limit.
    ("LOKY_MAX_CPU_COUNT", "1"),
];

/// Large packages take this long to import on a busy machine with a cold disk.
const LONGEST_START: Duration = Duration::from_secs(300);

/// What a server, supervisor or worker tells the host.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    /// The server has imported everything, or the worker is in its jail.
    Ready(u32),
    /// The supervisor's process id.
    Forked(u32),
    Failed(String),
    /// How the worker ended, negative for a signal. No other process of the session is left.
    Ended(i32),
}

/// A socket whose messages are JSON.
pub(crate) struct JsonSocket(OwnedFd);

impl JsonSocket {
    /// The host's end and the other.
    pub(crate) fn pair() -> io::Result<(Self, OwnedFd)> {
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (ours, theirs) = rustix::net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        Ok((Self(ours), theirs))
    }

    pub(crate) fn send(
        &self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(8))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(descriptors));
        let json = serde_json::to_vec(message)?;
        let parts = [IoSlice::new(&json)];
        retry_on_intr(|| {
            rustix::net::sendmsg(&self.0, &parts, &mut attached, SendFlags::NOSIGNAL)
        })?;
        Ok(())
    }

    /// Fails with `TimedOut` if nothing comes in time, and otherwise if the other end has closed.
    pub(crate) fn receive(&self, patience: Duration) -> io::Result<Report> {
        let patience = patience.try_into().ok();
        let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
        retry_on_intr(|| poll(&mut watched, patience.as_ref()))?;
        let mut buffer = [0; 4096];
        match rustix::net::recv(&self.0, &mut buffer, RecvFlags::DONTWAIT) {
            Ok((length, _)) => Ok(serde_json::from_slice(&buffer[..length])?),
            Err(Errno::AGAIN) => Err(io::ErrorKind::TimedOut.into()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Tells the other end to stop, even if a fork of the host has a copy of this one.
    pub(crate) fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }
}

impl AsFd for JsonSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(crate) struct Server {
    pub socket: JsonSocket,
    /// The process that forks, once it is ready.
    pub pid: u32,
    process: Child,
    keeper: Arc<Keeper>,
}

impl Server {
    /// `steps` are taken before the `exec`, and after them the keeper's folder is at `seen_at`.
    pub(crate) fn start(
        keeper: &Arc<Keeper>,
        guest: &[(String, String)],
        steps: Vec<Step>,
        seen_at: &Path,
        settings: &impl Serialize,
    ) -> Result<Self, Error> {
        let guest = guest.iter().map(|(name, text)| (&**name, &**text));
        for (name, text) in guest.chain(SOURCES) {
            let path = keeper.folder.join("code").join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, text)?;
        }
        fs::create_dir_all(keeper.folder.join("home"))?;

        let (python, log) = (&keeper.python, keeper.folder.join("server.log"));
        let (socket, theirs) = JsonSocket::pair()?;
        let mut command = Command::new(&python.executable);
        command
            .arg(seen_at.join("code").join(SOURCES[0].0))
            .env_clear()
            .envs(ENVIRONMENT)
            .envs(python.environment.iter().cloned())
            .envs(["HOME", "TMPDIR"].map(|name| (name, seen_at.join("home"))))
            .stdin(theirs)
            .stdout(keeper.lifeline.try_clone()?)
            .stderr(File::create(&log)?);
        let in_child = steps.clone();
        // SAFETY: `step::run` makes only system calls, which is all that is safe after a fork.
        unsafe { command.pre_exec(move || step::run(&in_child)) };
        let process = command.spawn().map_err(|error| {
            let shown = python.executable.display();
            step::explain(&steps, &error).map_or_else(
                || Error::ServerStopped(format!(": cannot run {shown}: {error}")),
                Error::Kernel,
            )
        })?;
        drop(command);

        let mut server = Self {
            socket,
            pid: 0,
            process,
            keeper: keeper.clone(),
        };
        // If this fails the server has ended, and its log says why.
        let _ = server.socket.send(settings, &[]);
        match server.socket.receive(LONGEST_START) {
            Ok(Report::Ready(pid)) => server.pid = pid,
            Ok(Report::Failed(reason)) => return Err(Error::Python(reason)),
            _ => return Err(Error::ServerStopped(last_words(&log))),
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !self.keeper.is_inherited() {
            self.socket.hang_up();
            // It ends once it has collected its supervisors, so that none is left as a zombie.
            let _ = self.socket.receive(Duration::from_secs(1));
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}
