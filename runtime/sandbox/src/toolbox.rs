//! Tools with their implementations, and a way to make them from async closures.

use std::{
    collections::HashMap,
    fmt::{self, Display},
    sync::{Arc, OnceLock},
};

use futures::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Call, Catalog, CatalogError, Convention, Reply, Tool};

/// Tools with their implementations. [`Toolbox`] makes one from closures.
pub trait Tools: Sync {
    /// The definitions.
    fn catalog(&self) -> Catalog;

    /// Runs a tool. The future is dropped if the call expires or the script stops waiting for it.
    /// When a script fails, a tool that is not read-only first gets 5 seconds to end.
    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply>;

    /// Decides on a call that the policy wants approved. Unless this is implemented, the answer is no.
    fn approve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let _ = call;
        async { false }.boxed()
    }

    /// Who decided on this call, for the audit trail. It is asked right after [`Tools::approve`].
    fn decided_by(&self, call: &Call) -> String {
        let _ = call;
        "host".to_owned()
    }
}

tokio::task_local! {
    static CURRENT_CALL: Arc<Call>;
}

/// The call that a [`Toolbox`] closure or its future is running, whose id is an idempotency key.
/// `None` anywhere else, also in a task that they spawn.
pub fn current_call() -> Option<Call> {
    CURRENT_CALL.try_with(|call| Call::clone(call)).ok()
}

type Handler<T> = Arc<dyn Fn(Call) -> BoxFuture<'static, T> + Send + Sync>;

/// [`Tools`] made from async closures. The [crate's documentation](crate) has an example.
#[derive(Clone, Default)]
pub struct Toolbox {
    tools: Vec<Tool>,
    handlers: HashMap<String, Handler<Reply>>,
    approver: Option<Handler<bool>>,
    convention: Convention,
    catalog: OnceLock<Catalog>,
}

impl Toolbox {
    /// One with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool. Its input is deserialised into the closure's argument, and an `Err` is a
    /// `ToolError` in the script. Fails if the name is taken.
    pub fn tool<Input, Output, Failure, Running>(
        mut self,
        tool: Tool,
        run: impl Fn(Input) -> Running + Send + Sync + 'static,
    ) -> Result<Self, CatalogError>
    where
        Input: DeserializeOwned,
        Output: Serialize,
        Failure: Display,
        Running: Future<Output = Result<Output, Failure>> + Send + 'static,
    {
        if self.handlers.contains_key(tool.name()) {
            Catalog::new([tool.clone(), tool.clone()])?;
        }
        let handler = move |call: Call| {
            let call = Arc::new(call);
            let (input, current) = (serde_json::from_str(call.input.get()), call.clone());
            let running = CURRENT_CALL.sync_scope(call.clone(), || input.map(&run));
            let reply = async move {
                match running {
                    Ok(running) => running
                        .await
                        .map_or_else(|error| call.fail(error.to_string()), |it| call.reply(&it)),
                    Err(error) => {
                        call.fail(format!("{} cannot take this input: {error}", call.name))
                    }
                }
            };
            CURRENT_CALL.scope(current, reply).boxed()
        };
        self.handlers
            .insert(tool.name().to_owned(), Arc::new(handler));
        self.tools.push(tool);
        self.catalog.take();
        Ok(self)
    }

    /// Sets who decides on calls that the policy wants approved.
    pub fn approver<Deciding>(
        mut self,
        decide: impl Fn(Call) -> Deciding + Send + Sync + 'static,
    ) -> Self
    where
        Deciding: Future<Output = bool> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |call| decide(call).boxed()));
        self
    }

    /// Sets how scripts call the tools.
    pub fn with_convention(self, convention: Convention) -> Self {
        Self {
            convention,
            catalog: OnceLock::new(),
            ..self
        }
    }
}

impl Tools for Toolbox {
    fn catalog(&self) -> Catalog {
        let build = || {
            Catalog::new(self.tools.clone())
                .expect("the names are distinct")
                .with_convention(self.convention)
        };
        self.catalog.get_or_init(build).clone()
    }

    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply> {
        match self.handlers.get(&call.name) {
            Some(handler) => handler(call.clone()),
            None => async { call.fail(format!("the host has no implementation of {}", call.name)) }
                .boxed(),
        }
    }

    fn approve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        self.approver
            .as_ref()
            .map_or_else(|| async { false }.boxed(), |decide| decide(call.clone()))
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Toolbox")
            .field(&self.catalog())
            .finish()
    }
}
