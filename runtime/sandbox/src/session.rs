//! The pull API: a handle that lends its [`Machine`] to a worker for each operation.

use std::{fmt, sync::Arc, task::Poll};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::{Mutex, OwnedMutexGuard};
use toolcell_checkpoint::{self as checkpoint, hex};

use crate::{
    Catalog, Error, Reply, Runtime, Step, Stream,
    engine::Tree,
    limit::MIB,
    machine::{Control, Machine, random_bytes},
    workers::Workers,
};

/// One Python interpreter, whose variables and scratch files last from cell to cell.
///
/// Start a cell, and resume it with replies until its [`Step`] has a result. Any of these futures
/// may be dropped: the script goes on, and the next `resume` reports what happened. Dropping the
/// session stops its script.
pub struct Session {
    pub(crate) runtime: Runtime,
    pub(crate) control: Arc<Control>,
    machine: Arc<Mutex<Machine>>,
}

/// A scratch file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileInfo {
    /// Relative to the script's working folder, with `/` between names and never a `..`.
    pub path: String,
    /// In bytes.
    pub size: u64,
}

/// A machine in use. Those who wait for room are told when it is idle again.
struct Borrowed {
    machine: OwnedMutexGuard<Machine>,
    /// Dropped after the guard, so that they find the machine unlocked.
    _announce: AnnounceIdle,
}

struct AnnounceIdle(Runtime);

impl Drop for AnnounceIdle {
    fn drop(&mut self) {
        self.0.budget.announce_idle();
    }
}

impl Session {
    pub(crate) fn new(runtime: &Runtime, tools: &Catalog) -> Self {
        let control = Arc::new(Control::new(tools.with_policy(&runtime.policy)));
        let machine = Arc::new_cyclic(|me| {
            Mutex::new(Machine::new(runtime.clone(), control.clone(), me.clone()))
        });
        Self {
            runtime: runtime.clone(),
            control,
            machine,
        }
    }

    pub(crate) async fn restore(
        runtime: &Runtime,
        bytes: &[u8],
        tools: &Catalog,
    ) -> Result<(Self, Step), Error> {
        let (bytes, budget) = (
            bytes.to_vec(),
            (runtime.policy.limits.journal_mib * MIB) as usize,
        );
        let saved = Workers::get()?
            .spawn(async move { checkpoint::read(&bytes, budget) })
            .await
            .map_err(panicked)??;
        let convention = saved.ledger.convention.parse();
        let convention =
            convention.map_err(|_| crate::CheckpointError::Corrupt("its convention is unknown"))?;

        let session = Self::new(runtime, &tools.with_convention(convention));
        let borrowed = session.borrow().await?;
        let (mut borrowed, ()) = lend(borrowed, Place::Worker, |machine| {
            machine.restore(saved).boxed()
        })
        .await?;
        let step = borrowed.machine.take_step().unwrap_or_else(|_| Step {
            result: Some(<_>::default()),
            ..<_>::default()
        });
        Ok((session, step))
    }

    /// Runs `code` until it waits for tools or ends.
    pub async fn start(&self, code: &str) -> Result<Step, Error> {
        self.start_with_id(code, &format!("srvtoolu_{}", hex(&random_bytes()?[..12])))
            .await
    }

    /// As [`Session::start`]. `id` becomes the `caller.tool_id` of the cell's calls.
    pub async fn start_with_id(&self, code: &str, id: &str) -> Result<Step, Error> {
        let ticket = self.control.next_ticket();
        let mut borrowed = self.borrow().await?;
        if borrowed.machine.accept_cell(code)? {
            let (code, id) = (code.into(), id.to_owned());
            let place = self.place_beside(0);
            (borrowed, ()) = lend(borrowed, place, move |machine| {
                machine.run_cell(ticket, id, code).boxed()
            })
            .await?;
        }
        borrowed.machine.take_step()
    }

    /// Delivers any of the replies, and runs the script until it waits again or ends.
    ///
    /// While calls are pending this never sleeps: with no replies, it only fires timers that are due.
    /// Late and repeated replies are ignored. After the cell's end it repeats the result.
    pub async fn resume(&self, replies: impl IntoIterator<Item = Reply>) -> Result<Step, Error> {
        self.control.post(replies);
        let borrowed = self.borrow().await?;
        let (mut borrowed, ()) = lend(borrowed, self.place_beside(1), |machine| {
            machine.settle().boxed()
        })
        .await?;
        borrowed.machine.take_step()
    }

    /// Most steps take less time than the two thread wake-ups of a trip to a worker. With other
    /// cells about, the trip is what lets them run in parallel.
    fn place_beside(&self, own_cells: usize) -> Place {
        if self.runtime.budget.running_cells() > own_cells {
            Place::Worker
        } else {
            Place::FirstTurnHere
        }
    }

    /// The policy of the session's runtime.
    pub(crate) fn policy(&self) -> &crate::Policy {
        &self.runtime.policy
    }

    /// Replaces the tools, for calls made from now on. The session keeps its convention.
    pub fn set_tools(&self, tools: &Catalog) {
        self.control
            .set_tools(tools.with_policy(&self.runtime.policy));
    }

    /// The tools as this session has them, under its policy and convention: the source for its
    /// prompt and for searches.
    pub fn tools(&self) -> Catalog {
        self.control.tools()
    }

    /// Passes output to `listener` as it is printed. The pieces add up to the result's streams, so
    /// the second half of the output limit arrives at the cell's end. `listener` must not block.
    pub fn on_output(&self, listener: impl Fn(Stream, &str) + Send + Sync + 'static) {
        self.control.set_listener(Arc::new(listener));
    }

    /// Stops the running or paused cell, if there is one. The waiting or next `start` or `resume`
    /// gives its result, and the session goes on from its state before that cell.
    pub fn cancel(&self) {
        self.control.cancel();
    }

    /// Stops the script and frees everything. Every later operation fails with [`Error::Closed`].
    pub fn close(&self) {
        self.control.close();
        if let Ok(mut machine) = self.machine.try_lock() {
            machine.close();
        }
    }

    /// Puts a file in the script's working folder, between cells.
    pub async fn write_file(&self, path: &str, contents: &[u8]) -> Result<(), Error> {
        let (path, contents) = (path.to_owned(), contents.into());
        lend(self.borrow().await?, Place::Worker, |machine| {
            machine.write_file(path, contents).boxed()
        })
        .await
        .map(|_| ())
    }

    /// Reads a file of the script's working folder.
    pub async fn read_file(&self, path: &str) -> Result<Vec<u8>, Error> {
        let path = path.to_owned();
        self.with_files(move |tree| {
            tree.get(&path)
                .map(<[u8]>::to_vec)
                .map_err(|errno| errno.for_file(&path))
        })
        .await?
    }

    /// The files in the script's working folder and below it.
    pub async fn list_files(&self) -> Result<Vec<FileInfo>, Error> {
        self.with_files(|tree| {
            tree.files()
                .map(|(path, size)| FileInfo { path, size })
                .collect()
        })
        .await
    }

    async fn with_files<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Tree) -> T + Send + 'static,
    ) -> Result<T, Error> {
        Ok(lend(self.borrow().await?, Place::Worker, |machine| {
            machine.with_files(look).boxed()
        })
        .await?
        .1)
    }

    /// Saves the session, at a pause or between cells, for [`Runtime::restore`].
    ///
    /// The bytes hold the code and every tool result, unencrypted. They grant no access to tools.
    pub async fn checkpoint(&self) -> Result<Vec<u8>, Error> {
        Ok(lend(self.borrow().await?, Place::Worker, |machine| {
            async { machine.checkpoint(false) }.boxed()
        })
        .await?
        .1)
    }

    /// What has changed since the last increment or the restore; everything, the first time.
    /// Increments put one after another are a checkpoint, so a store need only append.
    pub async fn checkpoint_increment(&self) -> Result<Vec<u8>, Error> {
        self.borrow().await?.machine.checkpoint(true)
    }

    async fn borrow(&self) -> Result<Borrowed, Error> {
        let machine = self.machine.clone().lock_owned().await;
        let mut borrowed = Borrowed {
            machine,
            _announce: AnnounceIdle(self.runtime.clone()),
        };
        borrowed.machine.obey_control()?;
        Ok(borrowed)
    }
}

#[derive(PartialEq)]
enum Place {
    Worker,
    FirstTurnHere,
}

/// The work goes on when the caller stops waiting for it.
async fn lend<T: Send + 'static>(
    mut borrowed: Borrowed,
    place: Place,
    work: impl for<'a> FnOnce(&'a mut Machine) -> BoxFuture<'a, Result<T, Error>> + Send + 'static,
) -> Result<(Borrowed, T), Error> {
    let workers = Workers::get()?;
    let mut task = Box::pin(async move {
        work(&mut borrowed.machine)
            .await
            .map(|output| (borrowed, output))
    });
    if place == Place::FirstTurnHere
        && let Poll::Ready(done) = workers.poll_once(task.as_mut())
    {
        return done;
    }
    workers.spawn(task).await.map_err(panicked)?
}

fn panicked(error: tokio::task::JoinError) -> Error {
    Error::Engine(error.to_string())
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
