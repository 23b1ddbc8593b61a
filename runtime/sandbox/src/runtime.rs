use std::{
    any::Any,
    fmt, io,
    panic::{RefUnwindSafe, UnwindSafe},
    path::PathBuf,
    sync::{Arc, Weak},
};

#[cfg(feature = "wasm")]
use crate::engine::wasm::Wasm;
use crate::{
    Audit, Call, Catalog, CellResult, CheckpointInfo, Error, Policy, RuntimeStats, Session, Step,
    Tools,
    budget::{Budget, Reclaim},
    engine::{Engine, JailInfo},
    lock,
    resources::{CatalogCharge, Resources},
};

/// A policy, and the budgets that its sessions share. Make one and clone it.
#[derive(Clone)]
pub struct Runtime(Arc<Resources>);

// What sessions share is valid at every step, so a panic in one leaves it usable.
impl UnwindSafe for Runtime {}
impl RefUnwindSafe for Runtime {}

/// Memory of the embedder's that counts against `runtime_memory_mib` until this is dropped.
pub struct Reservation {
    _charge: Box<dyn Any + Send + Sync>,
}

impl Runtime {
    /// A runtime under the default policy. See [`Runtime::with_policy`].
    pub fn new() -> Result<Self, Error> {
        Self::with_policy(Policy::default())
    }

    /// The first runtime of a process blocks while it loads the interpreter: for milliseconds, or,
    /// the first time on a machine, for the seconds that compiling it takes.
    ///
    /// Fails if the crate was built without its default feature `wasm`.
    pub fn with_policy(policy: Policy) -> Result<Self, Error> {
        Self::on_wasm(policy, &[])
    }

    pub(crate) fn on_wasm(policy: Policy, packages: &[PathBuf]) -> Result<Self, Error> {
        policy.validate()?;
        Ok(Self::with_engine(policy, wasm_engine(packages)?))
    }

    /// The policy must be valid.
    pub(crate) fn with_engine(policy: Policy, engine: Box<dyn Engine>) -> Self {
        Self(Arc::new(Resources {
            budget: Budget::new(&policy.limits),
            platform: engine.platform(),
            policy,
            engine,
            audit: <_>::default(),
        }))
    }

    /// False when making a runtime will have to compile the interpreter first.
    pub fn is_compiled() -> bool {
        #[cfg(feature = "wasm")]
        return Wasm::is_compiled();
        #[cfg(not(feature = "wasm"))]
        true
    }

    /// The policy of every session.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// `None` on the wasm engine.
    #[doc(hidden)]
    pub fn jail(&self) -> Option<&JailInfo> {
        self.0.engine.jail()
    }

    /// The tools as this runtime's sessions have them: without those that the policy denies, and
    /// with its limits, its engine and its packages in the prompt.
    pub fn catalog(&self, tools: &Catalog) -> Catalog {
        self.0.catalog(tools)
    }

    /// As [`RuntimeBuilder::audit`](crate::RuntimeBuilder::audit), for the sessions that are made from now on.
    #[doc(hidden)]
    pub fn set_audit(&self, write: impl Fn(&str) -> io::Result<()> + Send + Sync + 'static) {
        *lock(&self.0.audit) = Audit::new(Arc::new(write));
    }

    pub(crate) fn with_audit(self, audit: Audit) -> Self {
        *lock(&self.0.audit) = audit;
        self
    }

    /// For the calls that no session makes.
    #[doc(hidden)]
    pub fn audit(&self) -> Audit {
        lock(&self.0.audit).clone()
    }

    /// Adds a decision to the audit trail, for a host that answers calls itself. If this fails, do
    /// not run the tool.
    pub fn record_approval(&self, call: &Call, approved: bool, by: &str) -> Result<(), Error> {
        self.audit().approval(&call.id, &call.name, approved, by)
    }

    /// A session under the catalog's convention. It has no instance until its first cell.
    pub fn session(&self, tools: &Catalog) -> Session {
        Session::new(&self.0, tools)
    }

    /// Runs one script in a fresh session, calling the tools of each batch concurrently.
    pub async fn run(
        &self,
        code: &str,
        tools: &(impl Tools + ?Sized),
    ) -> Result<CellResult, Error> {
        let session = self.session(&tools.catalog());
        session.finish(session.start(code).await?, tools).await
    }

    /// Rebuilds a session from a checkpoint by replay, which calls no tool. Dropping the future
    /// stops the replay.
    ///
    /// Answer the step's `pending` calls. They have been checked again, against these tools and this
    /// runtime's policy. If the checkpoint was made between cells, the step has the last result.
    pub async fn restore(
        &self,
        checkpoint: &[u8],
        tools: &Catalog,
    ) -> Result<(Session, Step), Error> {
        let session = Session::load(&self.0, checkpoint, tools).await?;
        let step = session.replay_loaded().await?;
        Ok((session, step))
    }

    /// The first half of [`Runtime::restore`], for a caller that has folders to fill before
    /// [`Session::replay_loaded`].
    #[doc(hidden)]
    pub async fn load(&self, checkpoint: &[u8], tools: &Catalog) -> Result<Session, Error> {
        Session::load(&self.0, checkpoint, tools).await
    }

    /// Restores a session and cancels it, with no replay until it is next used. An unfinished cell
    /// is rolled back, and the step has a cancelled result whether there was one or not.
    #[doc(hidden)]
    pub async fn restore_cancelled(
        &self,
        checkpoint: &[u8],
        tools: &Catalog,
    ) -> Result<(Session, Step), Error> {
        let session = Session::load(&self.0, checkpoint, tools).await?;
        let step = session.cancel_loaded().await?;
        Ok((session, step))
    }

    /// How much of the budgets is in use now.
    pub fn stats(&self) -> RuntimeStats {
        self.0.budget.stats()
    }

    /// Fails as [`Error::Busy`] if no room can be made.
    #[doc(hidden)]
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Error> {
        let mut charge = self.0.budget.charge();
        charge.set(bytes)?;
        let _charge = Box::new(charge);
        Ok(Reservation { _charge })
    }

    /// As `reserve`, but sharing the charge with the sessions that use this catalog.
    #[doc(hidden)]
    pub fn reserve_catalog(&self, tools: &Catalog) -> Result<Reservation, Error> {
        let tools = tools.with_policy(&self.0.policy);
        let _charge = Box::new(CatalogCharge::new(&self.0.budget, tools));
        self.0.budget.make_room()?;
        Ok(Reservation { _charge })
    }

    /// `reclaimer` is asked to free memory whenever that is short and no session can hibernate.
    #[doc(hidden)]
    pub fn add_reclaimer(&self, reclaimer: Weak<dyn Reclaim>) {
        self.0.budget.add_reclaimer(reclaimer);
    }

    /// Tells work that waits for room that a reclaimer has something new to free.
    #[doc(hidden)]
    pub fn announce_idle(&self) {
        self.0.budget.announce_idle();
    }
}

#[cfg(feature = "wasm")]
fn wasm_engine(packages: &[PathBuf]) -> Result<Box<dyn Engine>, Error> {
    Ok(Box::new(Wasm::load(packages)?))
}

#[cfg(not(feature = "wasm"))]
fn wasm_engine(_: &[PathBuf]) -> Result<Box<dyn Engine>, Error> {
    Err(Error::Engine(
        "this build has no wasm engine: enable the cargo feature `wasm` of the crate `toolcell`"
            .into(),
    ))
}

/// Describes a checkpoint without running anything in it.
pub fn inspect(checkpoint: &[u8]) -> Result<CheckpointInfo, Error> {
    Ok(toolcell_checkpoint::inspect(checkpoint)?)
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Runtime")
            .field("policy", self.policy())
            .finish_non_exhaustive()
    }
}
