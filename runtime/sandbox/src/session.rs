//! The pull API: a handle that locks its [`Machine`] for each operation, and picks a thread for it.

mod transfers;
mod variables;

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
    task::Poll,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{
    Audit, Catalog, CellResult, CheckpointError, Error, FileInfo, Limit, Reply, Step, Stream,
    limit::MIB,
    machine::{Control, Increment, Machine, Series, random_bytes},
    resources::Resources,
    workers::{LARGE_BYTES, Workers},
};

/// One Python interpreter, whose variables and scratch files last from cell to cell.
///
/// Start a cell, and resume it with replies until its [`Step`] has a result. Any of these futures
/// may be dropped: the script goes on, and the next `resume` reports what happened. Dropping the
/// session stops its script.
pub struct Session {
    pub(crate) runtime: Arc<Resources>,
    pub(crate) control: Arc<Control>,
    machine: Arc<Mutex<Machine>>,
    series: Mutex<Series>,
}

/// A machine in use. Those who wait for room are told when it is idle again.
struct Locked {
    machine: OwnedMutexGuard<Machine>,
    /// Dropped after the guard, so that they find the machine unlocked.
    _announce: AnnounceIdle,
}

struct AnnounceIdle(Arc<Resources>);

/// Moving to a worker and back costs about half a slice, in wake-ups and cold caches.
const SLICES_ON_CALLER: usize = 2;

/// Where an operation begins. It moves to a worker when it waits, or has had [`SLICES_ON_CALLER`].
#[derive(PartialEq)]
enum Thread {
    Caller,
    Worker,
}

impl Session {
    pub(crate) fn new(runtime: &Arc<Resources>, tools: &Catalog) -> Self {
        let tools = runtime.catalog(tools);
        let audit = crate::lock(&runtime.audit).clone();
        let control = Arc::new(Control::new(tools, audit, &runtime.budget));
        let machine = Arc::new_cyclic(|me| {
            Mutex::new(Machine::new(runtime.clone(), control.clone(), me.clone()))
        });
        Self {
            runtime: runtime.clone(),
            control,
            machine,
            series: Mutex::default(),
        }
    }

    /// A session with a checkpoint's journal, which has yet to be replayed.
    pub(crate) async fn load(
        runtime: &Arc<Resources>,
        checkpoint: &[u8],
        tools: &Catalog,
    ) -> Result<Self, Error> {
        let (bytes, limits) = (checkpoint.to_vec(), &runtime.policy.limits);
        let (journal, output) = (limits.journal_mib * MIB, limits.output_kib * 1024);
        let read =
            move || toolcell_checkpoint::read_within(&bytes, journal as usize, output as usize);
        let saved = Workers::run_blocking(read).await??;
        let convention = (saved.ledger.convention.parse())
            .map_err(|_| CheckpointError::Corrupt("its convention is unknown"))?;

        let mut session = Self::new(runtime, &tools.with_convention(convention));
        session.series.get_mut().bytes = checkpoint.len();
        let machine = session.lock().await?;
        (machine.run(Thread::Worker, |machine| {
            async { machine.load(saved) }.boxed()
        }))
        .await?;
        Ok(session)
    }

    /// The second half of a restore.
    #[doc(hidden)]
    pub async fn replay_loaded(&self) -> Result<Step, Error> {
        let machine = self.lock().await?;
        let (mut machine, ()) = (machine.run(Thread::Worker, |it| it.restore().boxed())).await?;
        Ok(machine.take_step().unwrap_or_else(|_| Step {
            result: Some(CellResult {
                text: crate::NO_OUTPUT.into(),
                ..<_>::default()
            }),
            ..<_>::default()
        }))
    }

    /// In place of the replay, for a native checkpoint that its session has gone on from.
    #[doc(hidden)]
    pub async fn keep_only_files(&self) -> Result<(), Error> {
        self.lock().await?.keep_only_files();
        Ok(())
    }

    pub(crate) async fn cancel_loaded(&self) -> Result<Step, Error> {
        let mut machine = self.lock().await?;
        machine.kill(Limit::Cancelled);
        machine.take_step()
    }

    /// Runs `code` until it waits for tools or ends.
    pub async fn start(&self, code: &str) -> Result<Step, Error> {
        self.start_with_id(code, &new_id()?).await
    }

    /// As [`Session::start`]. `id` becomes the `caller.tool_id` of the cell's calls.
    pub async fn start_with_id(&self, code: &str, id: &str) -> Result<Step, Error> {
        self.start_cell(code, id, false).await
    }

    /// Runs a command with bash, between cells, in the jail and the working folder of the scripts
    /// and under their limits. Fails as [`Error::NoBash`] on the wasm engine.
    pub async fn bash(&self, command: &str) -> Result<CellResult, Error> {
        let mut step = self.start_command(command, &new_id()?).await?;
        // Only a guest that a script has tampered with pauses in a command.
        if step.result.is_none() {
            self.cancel();
            step = self.resume([]).await?;
        }
        step.result.ok_or(Error::CellRunning)
    }

    /// As [`Session::bash`], for a front end that handles a command as it does any cell.
    #[doc(hidden)]
    pub async fn start_command(&self, command: &str, id: &str) -> Result<Step, Error> {
        self.runtime.engine.jail().ok_or(Error::NoBash)?;
        self.start_cell(command, id, true).await
    }

    async fn start_cell(&self, code: &str, id: &str, is_command: bool) -> Result<Step, Error> {
        let serial = self.control.next_serial();
        let mut machine = self.lock().await?;
        if machine.accept_cell(code)? {
            let thread = self.choose_thread(&mut machine, code.len());
            let (code, id) = (code.into(), id.to_owned());
            let running = machine.run(thread, move |it| {
                it.run_cell(serial, id, code, is_command).boxed()
            });
            (machine, ()) = running.await?;
        }
        machine.take_step()
    }

    /// Delivers any of the replies, and runs the script until it waits again or ends.
    ///
    /// While calls are pending this never sleeps: with no replies, it only fires timers that are due.
    /// A late reply only sets its call's outcome, and a repeated one is ignored. After the cell's end
    /// it repeats the result.
    pub async fn resume(&self, replies: impl IntoIterator<Item = Reply>) -> Result<Step, Error> {
        self.control.post(replies);
        let mut machine = self.lock().await?;
        let thread = self.choose_thread(&mut machine, self.control.reply_bytes());
        let (mut machine, ()) = (machine.run(thread, |it| it.run_until_step().boxed())).await?;
        machine.take_step()
    }

    /// A step with little to take in starts on the caller's thread, since most are shorter than the
    /// two wake-ups that this saves. While another has outlasted its slice, workers are used, so
    /// that a burst of long scripts does not hold up the caller one after another.
    fn choose_thread(&self, machine: &mut Machine, input_bytes: usize) -> Thread {
        let is_quiet = !self.runtime.budget.is_computing();
        if is_quiet && input_bytes <= LARGE_BYTES && !machine.needs_worker() {
            Thread::Caller
        } else {
            Thread::Worker
        }
    }

    /// The policy of the session's runtime.
    pub(crate) fn policy(&self) -> &crate::Policy {
        &self.runtime.policy
    }

    /// Where its lines of the audit trail go.
    #[doc(hidden)]
    pub fn audit(&self) -> Audit {
        self.control.audit()
    }

    /// Names a gateway's container and its owner in the session's lines of the audit trail.
    #[doc(hidden)]
    pub fn set_owner(&self, container: &str, owner: &str) {
        (self.control).set_audit(self.audit().for_owner(container, owner));
    }

    /// Replaces the tools, for calls made from now on. The session keeps its convention.
    pub fn set_tools(&self, tools: &Catalog) {
        let tools = self.runtime.catalog(tools);
        self.control.set_tools(tools, &self.runtime.budget);
    }

    /// The tools as this session has them, under its policy and convention: the source for its
    /// prompt and for searches.
    pub fn tools(&self) -> Catalog {
        self.control.tools()
    }

    /// Passes output to `callback` as it is printed. The pieces add up to the result's streams, so
    /// the second half of the output limit arrives at the cell's end. `callback` must not block.
    pub fn on_output(&self, callback: impl Fn(Stream, &str) + Send + Sync + 'static) {
        self.control.set_on_output(Arc::new(callback));
    }

    /// Stops the running or paused cell, if there is one, also while it waits for room or for a replay.
    /// The waiting or next `start` or `resume` gives its result, and the session goes on from its
    /// state before that cell.
    pub fn cancel(&self) {
        self.control.cancel();
    }

    /// Stops the script and frees everything. Every later operation fails with [`Error::Closed`].
    pub fn close(&self) {
        self.control.close();
        if let Ok(mut machine) = self.machine.try_lock() {
            machine.close_if_asked();
        }
    }

    /// Puts a file in the script's working folder, between cells.
    pub async fn write_file(&self, path: &str, contents: &[u8]) -> Result<(), Error> {
        let contents: Arc<[u8]> = contents.into();
        let path = path.to_owned();
        self.retry_on_worker(move |machine| machine.write_file(path, contents).boxed())
            .await
    }

    /// Reads a file of the script's working folder.
    pub async fn read_file(&self, path: &str) -> Result<Vec<u8>, Error> {
        let path = path.to_owned();
        self.retry_on_worker(|machine| {
            async move { machine.files().await?.map(|it| it.get(&path)).transpose() }.boxed()
        })
        .await
    }

    /// The files in the script's working folder and below it.
    pub async fn list_files(&self) -> Result<Vec<FileInfo>, Error> {
        self.retry_on_worker(|machine| {
            async { machine.files().await?.map(|it| it.list()).transpose() }.boxed()
        })
        .await
    }

    /// `work` gives `None` when it has made way for a cancel.
    async fn retry_on_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Machine) -> BoxFuture<'_, Result<Option<T>, Error>>
        + Clone
        + Send
        + 'static,
    ) -> Result<T, Error> {
        loop {
            let machine = self.lock().await?;
            if let (_, Some(output)) = machine.run(Thread::Worker, work.clone()).await? {
                return Ok(output);
            }
        }
    }

    /// Saves the session, at a pause or between cells, for [`Runtime::restore`](crate::Runtime::restore).
    ///
    /// The bytes hold the code and every tool result, unencrypted. They grant no access to tools.
    pub async fn checkpoint(&self) -> Result<Vec<u8>, Error> {
        Machine::frame(self.lock_to_save().await?, 0).await
    }

    /// What has changed since the last increment or the restore; everything, the first time.
    /// Increments put one after another are a checkpoint, so a store need only append.
    pub async fn checkpoint_increment(&self) -> Result<Vec<u8>, Error> {
        let mut series = self.series.lock().await;
        Ok(series.next(self.lock_to_save().await?, false).await?.bytes)
    }

    /// As [`Session::checkpoint_increment`], for a store that can replace a series. It keeps the
    /// series within about twice the size of the journal.
    #[doc(hidden)]
    pub async fn increment(&self) -> Result<Increment, Error> {
        let mut series = self.series.lock().await;
        series.next(self.lock_to_save().await?, true).await
    }

    /// Whether its folders hold more than a checkpoint can. Call it between cells.
    #[doc(hidden)]
    pub async fn has_too_much_on_disk(&self) -> Result<bool, Error> {
        let mut machine = self.lock_to_save().await?;
        Ok(machine.has_disk() && !machine.can_be_saved())
    }

    async fn lock_to_save(&self) -> Result<Locked, Error> {
        let mut machine = self.lock().await?;
        if machine.has_disk() {
            let recording = machine.run(Thread::Worker, |it| async { it.record_files() }.boxed());
            (machine, ()) = recording.await?;
        }
        Ok(machine)
    }

    async fn lock(&self) -> Result<Locked, Error> {
        let mut machine = Locked {
            machine: self.machine.clone().lock_owned().await,
            _announce: AnnounceIdle(self.runtime.clone()),
        };
        machine.obey_control()?;
        Ok(machine)
    }
}

fn new_id() -> Result<String, Error> {
    Ok(format!("srvtoolu_{}", hex::encode(&random_bytes()?[..12])))
}

impl Locked {
    /// The work goes on when the caller stops waiting for it.
    async fn run<T: Send + 'static>(
        mut self,
        thread: Thread,
        work: impl FnOnce(&mut Machine) -> BoxFuture<'_, Result<T, Error>> + Send + 'static,
    ) -> Result<(Self, T), Error> {
        let workers = Workers::get()?;
        let mut task = Box::pin(async move {
            let output = work(&mut self).await?;
            Ok((self, output))
        });
        let slices = if thread == Thread::Caller {
            SLICES_ON_CALLER
        } else {
            0
        };
        for _ in 0..slices {
            if let Poll::Ready(done) = workers.poll_once(task.as_mut()) {
                return done;
            }
        }
        workers.spawn(task).await?
    }
}

impl Deref for Locked {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Machine {
        &mut self.machine
    }
}

impl Drop for Locked {
    /// A `close` that found the machine in use is carried out here.
    fn drop(&mut self) {
        self.machine.close_if_asked();
    }
}

impl Drop for AnnounceIdle {
    fn drop(&mut self) {
        self.0.budget.announce_idle();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Session").finish_non_exhaustive()
    }
}
