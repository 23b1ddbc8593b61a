//! The runtime, and what needs none.

use std::{io, path::Path};

use napi::{Env, Result};
use napi_derive::napi;

use crate::{
    bytes::Bytes,
    catalog::Catalog,
    errors,
    event_loop::{EventLoop, called_from},
    operation::Operation,
    policy::Policy,
    session::Session,
    step::Step,
};

#[napi]
pub struct Runtime {
    inner: toolcell::Runtime,
}

#[napi(object)]
pub struct RuntimeSettings {
    pub engine: String,
    pub python: Option<String>,
    pub preload: Vec<String>,
    pub packages: Vec<String>,
    pub audit_file: Option<String>,
    pub audit_callback: Option<u32>,
}

/// Starts the engine on a thread of its own, since that can take seconds.
#[napi]
pub fn start_runtime(
    policy: &Policy,
    settings: RuntimeSettings,
    event_loop: &EventLoop,
) -> Result<Operation> {
    let engine = settings.engine.parse::<toolcell::Engine>().map_err(|_| {
        let message = format!(r#"engine is "wasm" or "native", not {:?}"#, settings.engine);
        errors::of_class("TypeError", message)
    })?;
    let mut builder = toolcell::Runtime::builder()
        .policy(policy.inner.clone())
        .engine(engine)
        .preload(settings.preload)
        .packages(settings.packages);
    if let Some(python) = settings.python {
        builder = builder.python(python);
    }
    if let Some(number) = settings.audit_callback {
        let write = event_loop.callback(number);
        builder = builder.audit(move |line| write(line).map(drop).map_err(io::Error::other));
    }
    let audit_file = settings.audit_file;
    Ok(Operation::on_thread(async move {
        if let Some(path) = audit_file {
            let unwritable = |cause: io::Error| {
                errors::runtime(toolcell::Error::Audit(format!("{path}: {cause}")))
            };
            builder = builder.audit(toolcell::audit_file(Path::new(&path)).map_err(unwritable)?);
        }
        let inner = builder.build().map_err(errors::runtime)?;
        Ok(Runtime { inner })
    }))
}

#[napi]
impl Runtime {
    #[napi]
    pub fn catalog(&self, tools: &Catalog) -> Catalog {
        let inner = self.inner.catalog(&tools.inner);
        Catalog { inner }
    }

    #[napi]
    pub fn session(&self, tools: &Catalog) -> Session {
        Session::of(self.inner.session(&tools.inner))
    }

    #[napi]
    pub fn restore(&self, checkpoint: &mut Bytes, tools: &Catalog) -> Operation {
        let (runtime, tools) = (self.inner.clone(), tools.inner.clone());
        let checkpoint = checkpoint.take();
        Operation::sized(checkpoint.size(), async move {
            let checkpoint = checkpoint.join();
            let restored = runtime.restore(&checkpoint, &tools).await;
            let (session, inner) = restored.map_err(errors::runtime)?;
            Ok((Session::of(session), Step { inner }))
        })
    }

    #[napi]
    pub fn record_approval(
        &self,
        env: &Env,
        id: String,
        name: String,
        approved: bool,
        by: String,
    ) -> Result<()> {
        let audit = self.inner.audit();
        called_from(env, || audit.approval(&id, &name, approved, &by)).map_err(errors::runtime)
    }

    #[napi]
    pub fn stats(&self) -> (f64, f64, f64) {
        let stats = self.inner.stats();
        (
            stats.live_sessions as f64,
            stats.memory_bytes as f64,
            stats.hibernations as f64,
        )
    }
}

#[napi]
pub fn inspect(checkpoint: &mut Bytes) -> Operation {
    let checkpoint = checkpoint.take();
    // A small checkpoint can unpack to a large one.
    Operation::on_thread(async move {
        errors::to_json(&toolcell::inspect(&checkpoint.join()).map_err(errors::runtime)?)
    })
}
