//! The runtime and the pull API, as operations for an event loop to poll.

use std::{
    borrow::Cow,
    future::poll_fn,
    io,
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex},
};

use futures::task::AtomicWaker;
use pyo3::{exceptions::PyValueError, prelude::*, pybacked::PyBackedBytes};
use serde_json::value::RawValue;
use toolcell::{Error, Step, Stream, lock};

use crate::{
    call::{Call, Reply},
    catalog::Catalog,
    errors,
    operation::Operation,
    policy::Policy,
    step::NewStep,
    values,
};

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Runtime(toolcell::Runtime);

#[pymethods]
impl Runtime {
    #[new]
    fn new(
        py: Python<'_>,
        policy: &Policy,
        engine: &str,
        python: Option<PathBuf>,
        preload: Vec<String>,
        packages: Vec<PathBuf>,
    ) -> PyResult<Self> {
        let unknown =
            |_| PyValueError::new_err(format!(r#"engine is "wasm" or "native", not {engine:?}"#));
        let mut builder = toolcell::Runtime::builder()
            .policy(policy.0.clone())
            .engine(engine.parse().map_err(unknown)?)
            .preload(preload)
            .packages(packages);
        if let Some(python) = python {
            builder = builder.python(python);
        }
        py.detach(|| builder.build())
            .map(Self)
            .map_err(errors::runtime)
    }

    fn catalog(&self, tools: &Catalog) -> Catalog {
        Catalog(self.0.catalog(&tools.0))
    }

    #[staticmethod]
    fn is_compiled() -> bool {
        toolcell::Runtime::is_compiled()
    }

    fn audit_to_file(&self, path: PathBuf) -> io::Result<()> {
        self.0.set_audit(toolcell::audit_file(&path)?);
        Ok(())
    }

    /// `write(event)` is called on any thread.
    fn audit_to_callback(&self, write: Py<PyAny>) {
        self.0.set_audit(move |line| {
            let written =
                Python::try_attach(|py| write.call1(py, (values::parse(py, line)?,)).map(drop));
            let written = written.ok_or_else(|| io::Error::other("Python is shutting down"))?;
            written.map_err(|error| io::Error::other(error.to_string()))
        });
    }

    fn record_approval(&self, call: &Call, approved: bool, by: &str) -> PyResult<()> {
        (self.0.record_approval(&call.inner, approved, by)).map_err(errors::runtime)
    }

    fn session(&self, tools: &Catalog) -> Session {
        Session::new(self.0.session(&tools.0))
    }

    #[pyo3(signature = (checkpoint, tools, held = None))]
    fn restore(&self, checkpoint: PyBackedBytes, tools: &Catalog, held: Held) -> Operation {
        let (runtime, tools) = (self.0.clone(), tools.0.clone());
        Operation::new(async move {
            let (session, step) = runtime
                .restore(&checkpoint, &tools)
                .await
                .map_err(errors::runtime)?;
            Ok((Session::new(session), marked(step, held)))
        })
    }

    fn stats(&self) -> (usize, usize, u64) {
        let stats = self.0.stats();
        (stats.live_sessions, stats.memory_bytes, stats.hibernations)
    }
}

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Session {
    pub(crate) inner: Arc<toolcell::Session>,
    printed: Arc<Printed>,
}

/// Output that Python has yet to take. The policy's `output_kib` bounds it.
#[derive(Default)]
struct Printed {
    pieces: Mutex<Vec<(&'static str, String)>>,
    reader: AtomicWaker,
}

impl Session {
    fn new(session: toolcell::Session) -> Self {
        Self {
            inner: Arc::new(session),
            printed: Arc::default(),
        }
    }

    pub(crate) fn resuming(
        &self,
        replies: Vec<toolcell::Reply>,
    ) -> impl Future<Output = Result<Step, Error>> + Send + use<> {
        let (session, printed) = (self.inner.clone(), self.printed.clone());
        async move { printed.wake_during(session.resume(replies)).await }
    }
}

impl Printed {
    /// Awaits `work`, and also wakes its task when there is output to take.
    async fn wake_during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let output = poll_fn(|context| {
            self.reader.register(context.waker());
            work.as_mut().poll(context)
        });
        let output = output.await;
        // An idle session must not keep a finished loop's sockets open.
        self.reader.take();
        output
    }
}

/// The names of the tools that want approval themselves, whatever the policy says.
type Held = Option<Vec<String>>;

fn marked(mut step: Step, held: Held) -> NewStep {
    if let Some(held) = held {
        for call in step.calls.iter_mut().chain(&mut step.pending) {
            call.needs_approval |= held.contains(&call.name);
        }
    }
    NewStep(step)
}

fn stepping(
    held: Held,
    step: impl Future<Output = Result<Step, Error>> + Send + 'static,
) -> Operation {
    Operation::new(async move { Ok(marked(step.await.map_err(errors::runtime)?, held)) })
}

#[pymethods]
impl Session {
    #[pyo3(signature = (code, id, held = None))]
    fn start(&self, code: String, id: Option<String>, held: Held) -> Operation {
        let (session, printed) = (self.inner.clone(), self.printed.clone());
        stepping(held, async move {
            match id {
                Some(id) => printed.wake_during(session.start_with_id(&code, &id)).await,
                None => printed.wake_during(session.start(&code)).await,
            }
        })
    }

    fn bash(&self, command: String) -> Operation {
        let (session, printed) = (self.inner.clone(), self.printed.clone());
        stepping(None, async move {
            let mut step = Step::default();
            step.result = Some(printed.wake_during(session.bash(&command)).await?);
            Ok(step)
        })
    }

    #[pyo3(signature = (replies, held = None))]
    fn resume(&self, replies: Vec<PyRef<'_, Reply>>, held: Held) -> Operation {
        let replies = replies.iter().map(|reply| reply.0.clone()).collect();
        stepping(held, self.resuming(replies))
    }

    fn collect_output(&self) {
        let printed = self.printed.clone();
        self.inner.on_output(move |stream, text| {
            let stream = if stream == Stream::Stdout {
                "stdout"
            } else {
                "stderr"
            };
            lock(&printed.pieces).push((stream, text.to_owned()));
            printed.reader.wake();
        });
    }

    fn take_output(&self) -> Vec<(&'static str, String)> {
        std::mem::take(&mut lock(&self.printed.pieces))
    }

    fn set_tools(&self, tools: &Catalog) {
        self.inner.set_tools(&tools.0);
    }

    fn cancel(&self) {
        self.inner.cancel();
    }

    fn close(&self) {
        self.inner.close();
    }

    fn write_file(&self, path: String, contents: PyBackedBytes) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            session
                .write_file(&path, &contents)
                .await
                .map_err(errors::runtime)
        })
    }

    fn set_variables(&self, json: String) -> PyResult<Operation> {
        // Nothing else makes the encoder write invalid JSON.
        let unwritable =
            |_| PyValueError::new_err("cannot set the variables: they hold NaN or an infinity");
        let json = RawValue::from_string(json).map_err(unwritable)?;
        let session = self.inner.clone();
        Ok(Operation::new(async move {
            let outcome = session.set_variables(&json).await;
            outcome.map_err(|error| match error {
                Error::Variables(_) => PyValueError::new_err(error.to_string()),
                _ => errors::runtime(error),
            })
        }))
    }

    fn record_approval(&self, call: &Call, approved: bool, by: &str) -> PyResult<()> {
        let (audit, call) = (self.inner.audit(), &call.inner);
        (audit.approval(&call.id, &call.name, approved, by)).map_err(errors::runtime)
    }

    fn read_file(&self, path: String) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            session
                .read_file(&path)
                .await
                .map(Cow::<[u8]>::Owned)
                .map_err(errors::runtime)
        })
    }

    fn list_files(&self) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            let files = session.list_files().await.map_err(errors::runtime)?;
            Ok(Vec::from_iter(
                files.into_iter().map(|file| (file.path, file.size)),
            ))
        })
    }

    fn checkpoint(&self, increment: bool) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            let saved = match increment {
                true => session.checkpoint_increment().await,
                false => session.checkpoint().await,
            };
            saved.map(Cow::<[u8]>::Owned).map_err(errors::runtime)
        })
    }
}

/// Describes a checkpoint without running anything in it.
#[pyfunction]
pub(crate) fn inspect(py: Python<'_>, checkpoint: PyBackedBytes) -> PyResult<Bound<'_, PyAny>> {
    values::to_python(
        py,
        &py.detach(|| toolcell::inspect(&checkpoint))
            .map_err(errors::runtime)?,
    )
}
