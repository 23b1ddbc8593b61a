//! Chooses the layers that this kernel allows, and starts sessions under them.

use std::{
    collections::BTreeMap,
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::{
    Error, Folder, Layers, Limits, Python, Streams, Tree,
    folder::{TEMPORARY, TRANSFERRED, WORKING, WRITABLE},
    keeper::Keeper,
    lock, namespaces,
    procfs::Process,
    ruleset, seccomp,
    server::{JsonSocket, Server},
    spare::Spare,
    step::{Step, call},
    unused_worker::UnusedWorker,
    view::View,
    watcher::Watcher,
};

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
    /// What each may use.
    pub limits: Limits,
}

/// A fork server, and the rules for the sessions that it starts.
pub struct Jail {
    setup: Setup,
    layers: Layers,
    view: View,
    watcher: Watcher,
    /// It is dropped before `server`, which waits for it to end.
    spare: Spare,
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
            spare: Spare::default(),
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

    /// The session that is tried becomes the first spare.
    fn try_session(&self) -> Result<(), Error> {
        let worker = self.jailed_worker(&self.new_folder()?)?;
        self.spare.refill(|| Some(worker));
        Ok(())
    }

    /// What is in force.
    pub fn layers(&self) -> &Layers {
        &self.layers
    }

    /// The interpreter.
    pub fn python(&self) -> &Python {
        &self.keeper.python
    }

    /// Empty folders for a session. Call [`release`](Self::release) when it ends.
    pub fn folder(&self) -> Result<Arc<Folder>, Error> {
        if let Some(folder) = self.spare.claim() {
            // It may have been empty for days, and some machines clear such out of `/tmp`.
            if folder.is_whole(&self.setup.read_only_folders) {
                return Ok(folder);
            }
            self.release(&folder);
        }
        self.new_folder()
    }

    /// Ends the worker that was started ahead in `folder`, if the session never used it.
    pub fn release(&self, folder: &Arc<Folder>) {
        drop(self.spare.take(folder));
    }

    fn new_folder(&self) -> Result<Arc<Folder>, Error> {
        let mut folder = Folder::new(&self.keeper, &self.setup.read_only_folders)?;
        if self.layers.has_namespaces() {
            folder.mount_points = namespaces::mount_points_in_tmp(&self.view);
        }
        Ok(Arc::new(folder))
    }

    /// Blocks until a worker is in its jail. A fork server that has died is started again.
    pub fn spawn(&self, folder: &Arc<Folder>) -> Result<(Tree, Streams), Error> {
        let worker = match self.spare.take(folder).and_then(UnusedWorker::if_usable) {
            Some(spare) => spare,
            None => self.jailed_worker(folder)?,
        };
        // The lock is held for long only while a dead server is replaced.
        if let Some(server) = self.server.try_lock().ok().and_then(|it| it.clone()) {
            // If this fails, the next session starts its own worker and reports what is wrong.
            (self.spare).refill(|| self.fork(&server, &self.new_folder().ok()?).ok());
        }
        worker.put_to_use(&self.watcher, self.setup.limits)
    }

    fn jailed_worker(&self, folder: &Arc<Folder>) -> Result<UnusedWorker, Error> {
        let jailed = |server: &Server| {
            let mut worker = self.fork(server, folder)?;
            worker.wait_until_jailed().map(|_| worker)
        };
        let server = self.server_other_than(None)?;
        match jailed(&server) {
            Err(Error::ServerStopped(_)) => jailed(&*self.server_other_than(Some(&server))?),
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

    /// Asks for a worker, and does not wait for it.
    fn fork(&self, server: &Server, folder: &Arc<Folder>) -> Result<UnusedWorker, Error> {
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
            "limit": self.setup.limits.steps(shared.reserved_bytes, has_namespaces),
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
        let streams = Streams {
            channel,
            output: [stdout, stderr],
        };
        let folder = folder.clone();
        Ok(UnusedWorker::new(
            socket,
            streams,
            folder,
            shared.used_bytes,
        ))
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
