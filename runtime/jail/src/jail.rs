//! Chooses the layers that this kernel allows, and starts sessions under them.

use std::{
    collections::BTreeMap,
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::{
    Error, Folder, Layers, Limits, Python, Streams, Tree,
    folder::{TEMPORARY, TRANSFERRED, WORKING, WRITABLE},
    keeper::Keeper,
    lock, namespaces,
    procfs::Process,
    ruleset,
    sampler::Sampler,
    seccomp,
    server::{JsonSocket, Report, Server},
    step::{Step, call},
    view::View,
    watcher::Watcher,
};

const LONGEST_FORK: Duration = Duration::from_secs(60);
const DESCRIPTORS_PER_SESSION: u64 = 4;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

/// What a jail runs.
#[derive(Clone, Debug)]
pub struct Setup {
    /// A path, or a name to look for in `PATH`.
    pub python: PathBuf,
    /// The guest's source files, by relative path.
    pub sources: Vec<(String, String)>,
    /// One of their modules. The fork server calls its `prepare(preload)`, and each worker calls
    /// its `serve(channel)` with the descriptor of a socket to the host.
    pub guest: String,
    /// Modules to import in the fork server.
    pub preload: Vec<String>,
    /// Folders that each session has besides its own, which the host fills and scripts can only read.
    /// With namespaces they are at `/NAME`, and otherwise at `../NAME` from the working folder.
    pub read_only_folders: Vec<String>,
    /// How many sessions may be alive at once.
    pub most_sessions: u64,
}

/// A fork server, and the rules for the sessions that it starts.
pub struct Jail {
    setup: Setup,
    layers: Layers,
    view: View,
    watcher: Watcher,
    server: Mutex<Option<Arc<Server>>>,
    keeper: Arc<Keeper>,
}

impl Jail {
    /// Starts the fork server and tries one session, since only that shows what the kernel allows.
    pub fn start(setup: Setup) -> Result<Self, Error> {
        Process::check_support()?;
        allow_descriptors(setup.most_sessions * DESCRIPTORS_PER_SESSION);
        let keeper = Arc::new(Keeper::start(&setup.python)?);
        let view = View::of(&keeper.python);
        if let Some(tree) = view.tree_of(&keeper.folder) {
            return Err(Error::Python(format!(
                "the temporary folder is inside {}, which scripts can read: set TMPDIR to another",
                tree.display()
            )));
        }
        let mut jail = Self {
            setup,
            layers: Layers {
                namespaces: Ok(()),
                landlock: ruleset::newest_version(),
            },
            view,
            watcher: Watcher::start()?,
            server: Mutex::default(),
            keeper,
        };

        let reason = match jail.try_session() {
            Err(error @ (Error::Kernel(_) | Error::ServerStopped(_))) => error.to_string(),
            outcome => return outcome.map(|()| jail),
        };
        if let Err(no_landlock) = &jail.layers.landlock {
            return Err(Error::Kernel(format!(
                "the jail needs user namespaces or Landlock, and has neither \
                 (namespaces: {reason}; Landlock: {no_landlock})"
            )));
        }
        jail.layers.namespaces = Err(reason);
        *lock(&jail.server) = None;
        jail.try_session().map(|()| jail)
    }

    fn try_session(&self) -> Result<(), Error> {
        let limits = Limits {
            cpu: Duration::MAX,
            memory_bytes: 1 << 30,
            disk_bytes: 0,
            processes: 1,
        };
        self.spawn(&self.folder()?, limits).map(drop)
    }

    /// What is in force.
    pub fn layers(&self) -> &Layers {
        &self.layers
    }

    /// The interpreter.
    pub fn python(&self) -> &Python {
        &self.keeper.python
    }

    /// Empty folders for a session.
    pub fn folder(&self) -> Result<Arc<Folder>, Error> {
        let mut folder = Folder::new(&self.keeper, &self.setup.read_only_folders)?;
        if self.layers.has_namespaces() {
            folder.mount_points = namespaces::mount_points_in_tmp(&self.view);
        }
        Ok(Arc::new(folder))
    }

    /// Blocks until a worker is in its jail. A fork server that has died is started again.
    pub fn spawn(&self, folder: &Arc<Folder>, limits: Limits) -> Result<(Tree, Streams), Error> {
        let server = self.server_other_than(None)?;
        match self.fork(&server, folder, limits) {
            Err(Error::ServerStopped(_)) => {
                self.fork(&*self.server_other_than(Some(&server))?, folder, limits)
            }
            outcome => outcome,
        }
    }

    fn server_other_than(&self, dead: Option<&Arc<Server>>) -> Result<Arc<Server>, Error> {
        let mut server = lock(&self.server);
        server.take_if(|server| dead.is_some_and(|dead| Arc::ptr_eq(dead, server)));
        match &*server {
            Some(server) => Ok(server.clone()),
            None => Ok(server.insert(Arc::new(self.start_server()?)).clone()),
        }
    }

    fn start_server(&self) -> Result<Server, Error> {
        let (setup, has_namespaces) = (&self.setup, self.layers.has_namespaces());
        let mut steps = vec![call!("leave the terminal", SYS_setsid)];
        let mut seen_at = self.keeper.folder.as_path();
        if has_namespaces {
            let folders = &setup.read_only_folders;
            steps.extend(namespaces::server_steps(&self.view, seen_at, folders)?);
            seen_at = Path::new(namespaces::JAIL_FOLDER);
        }
        let settings = json!({
            "host": std::process::id(),
            "guest": setup.guest,
            "preload": setup.preload,
            "clone": [libc::SYS_clone, if has_namespaces { namespaces::SESSION_FLAGS } else { 0 }],
            "server": seccomp::server_steps(),
            "confine": self.confining_steps(),
            "broker": (!has_namespaces).then(seccomp::broker_step),
            "brokered": BTreeMap::from_iter(seccomp::BROKERED.iter().copied()),
            "filters": seccomp::steps(has_namespaces),
        });
        Server::start(&self.keeper, &setup.sources, steps, seen_at, &settings)
    }

    /// What every worker does before it installs the seccomp filters.
    fn confining_steps(&self) -> Vec<Step> {
        use libc::{PR_SET_PDEATHSIG, SIGKILL};
        let header = [CAPABILITY_VERSION_3.to_ne_bytes(), [0; 4]].concat();
        let mut steps = vec![
            call!("start a process session", SYS_setsid),
            call!("give up capabilities", SYS_capset, header, vec![0u8; 24]),
            call!(
                "end with the supervisor",
                SYS_prctl,
                PR_SET_PDEATHSIG,
                SIGKILL
            ),
        ];
        if self.layers.landlock.is_ok() {
            steps.extend(ruleset::steps(self.layers.has_namespaces()));
        }
        steps
    }

    fn fork(
        &self,
        server: &Server,
        folder: &Arc<Folder>,
        limits: Limits,
    ) -> Result<(Tree, Streams), Error> {
        let stopped = || Error::ServerStopped(String::new());
        let shared = Process::memory_of(server.pid).ok_or_else(stopped)?;
        let (path, read_only) = (folder.path(), &self.setup.read_only_folders);
        let has_namespaces = self.layers.has_namespaces();
        // If the machine runs out of memory, a session goes before the host does.
        let first_to_go = Step::write_file(Path::new("/proc/self/oom_score_adj"), "1000");
        let mut prepare = first_to_go.map(Step::optional).to_vec();
        if has_namespaces {
            prepare.extend(namespaces::session_steps(&self.view, path, read_only)?);
        }
        let seen_at = if has_namespaces { Path::new("/") } else { path };
        let request = json!({
            "prepare": prepare,
            "limit": limits.steps(shared.reserved_bytes, has_namespaces),
            "working": seen_at.join(WORKING).to_str(),
            "temporary": seen_at.join(TEMPORARY).to_str(),
            "transferred": seen_at.join(TRANSFERRED).to_str(),
        });
        let ruleset = self.layers.landlock.as_ref().ok().map(|version| {
            let read_only: Vec<_> = read_only.iter().map(|name| path.join(name)).collect();
            let writable = WRITABLE.map(|name| path.join(name));
            ruleset::build(*version, &self.view, &read_only, &writable)
        });

        let (socket, their_reports) = JsonSocket::pair()?;
        let (channel, their_channel) = UnixStream::pair()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let mut theirs = vec![
            their_reports,
            their_channel.into(),
            their_stdout.into(),
            their_stderr.into(),
        ];
        theirs.extend(ruleset.transpose()?);
        let attached: Vec<_> = theirs.iter().map(AsFd::as_fd).collect();
        server
            .socket
            .send(&request, &attached)
            .map_err(|_| stopped())?;
        drop(theirs);

        let (mut supervisor, mut is_jailed) = (None, false);
        let supervisor = loop {
            match socket.receive(LONGEST_FORK) {
                Ok(Report::Forked(pid)) => supervisor = Some(pid),
                Ok(Report::Ready(_)) => is_jailed = true,
                Ok(Report::Failed(reason)) => return Err(Error::Kernel(reason)),
                Ok(Report::Ended(_)) | Err(_) => return Err(stopped()),
            }
            if let (Some(pid), true) = (supervisor, is_jailed) {
                break pid;
            }
        };
        let sampler = Sampler::new(supervisor, folder.clone(), limits, shared.used_bytes);
        let streams = Streams {
            channel,
            output: [stdout, stderr],
        };
        let watched = self.watcher.watch(socket, sampler);
        Ok((Tree::new(watched, folder.clone()), streams))
    }
}

/// The usual soft limit of 1,024 descriptors would be met long before the limit on sessions.
fn allow_descriptors(for_sessions: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = (1024 + for_sessions).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted) {
        let current = Some(wanted);
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}
