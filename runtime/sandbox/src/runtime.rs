use std::{fmt, sync::Arc};

use crate::{
    Catalog, CellResult, CheckpointInfo, Error, Policy, Session, Step, Tools, budget::Budget,
    engine::Interpreter,
};

/// A policy, and the budgets that its sessions share. Make one and clone it.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) policy: Arc<Policy>,
    pub(crate) budget: Arc<Budget>,
}

/// How much of a runtime's budgets is in use.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RuntimeStats {
    /// Sessions that hold an instance.
    pub live_sessions: usize,
    /// What counts against `runtime_memory_mib`.
    pub memory_bytes: usize,
    /// How often a session has given up its instance to make room.
    pub hibernations: u64,
}

impl Runtime {
    /// A runtime under the default policy. See [`Runtime::with_policy`].
    pub fn new() -> Result<Self, Error> {
        Self::with_policy(Policy::default())
    }

    /// The first runtime of a process blocks while it loads the interpreter: for milliseconds, or,
    /// the first time on a machine, for the seconds that compiling it takes.
    pub fn with_policy(policy: Policy) -> Result<Self, Error> {
        policy.validate()?;
        Interpreter::get()?;
        Ok(Self {
            budget: Budget::new(&policy.limits),
            policy: Arc::new(policy),
        })
    }

    /// False when making a runtime will have to compile the interpreter first.
    pub fn is_compiled() -> bool {
        Interpreter::is_compiled()
    }

    /// The policy of every session.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// A session under the catalog's convention. It costs nothing until its first cell.
    pub fn session(&self, tools: &Catalog) -> Session {
        Session::new(self, tools)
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

    /// Rebuilds a session from a checkpoint by replay, which calls no tool.
    ///
    /// Answer the step's `pending` calls. They have been checked again, against these tools and this
    /// runtime's policy. If the checkpoint was made between cells, the step has the last result.
    pub async fn restore(
        &self,
        checkpoint: &[u8],
        tools: &Catalog,
    ) -> Result<(Session, Step), Error> {
        Session::restore(self, checkpoint, tools).await
    }

    /// How much of the budgets is in use now.
    pub fn stats(&self) -> RuntimeStats {
        self.budget.stats()
    }
}

/// Describes a checkpoint without running anything in it.
pub fn inspect(checkpoint: &[u8]) -> Result<CheckpointInfo, Error> {
    Ok(toolcell_checkpoint::inspect(checkpoint)?)
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Runtime")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
