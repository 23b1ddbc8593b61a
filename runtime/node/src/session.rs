//! The pull API, as operations for the event loop to poll.

use std::sync::{Arc, Mutex};

use futures::task::AtomicWaker;
use napi::{Env, bindgen_prelude::Buffer};
use napi_derive::napi;
use serde_json::value::RawValue;
use toolcell::{Error, Stream, lock};

use crate::{
    bytes::Bytes,
    call::Reply,
    catalog::Catalog,
    errors,
    event_loop::{EventLoop, called_from},
    operation::Operation,
    step::Step,
};

#[napi]
pub struct Session {
    pub(crate) inner: Arc<toolcell::Session>,
    printed: Arc<Printed>,
}

/// Output that JavaScript has yet to take. The policy's `output_kib` bounds it.
#[derive(Default)]
struct Printed {
    pieces: Mutex<Vec<(bool, String)>>,
    reader: AtomicWaker,
}

impl Session {
    pub(crate) fn of(session: toolcell::Session) -> Self {
        Self {
            inner: Arc::new(session),
            printed: Arc::default(),
        }
    }
}

fn stepping(
    step: impl Future<Output = Result<toolcell::Step, Error>> + Send + 'static,
) -> Operation {
    Operation::new(async move {
        let inner = step.await.map_err(errors::runtime)?;
        Ok(Step { inner })
    })
}

#[napi]
impl Session {
    #[napi]
    pub fn start(&self, code: String, id: Option<String>) -> Operation {
        let session = self.inner.clone();
        stepping(async move {
            match id {
                Some(id) => session.start_with_id(&code, &id).await,
                None => session.start(&code).await,
            }
        })
    }

    #[napi]
    pub fn bash(&self, command: String) -> Operation {
        let session = self.inner.clone();
        stepping(async move { Ok(Step::ended(session.bash(&command).await?).inner) })
    }

    #[napi]
    pub fn resume(&self, replies: Vec<&Reply>) -> Operation {
        let session = self.inner.clone();
        let replies = Vec::from_iter(replies.iter().map(|reply| reply.inner.clone()));
        stepping(async move { session.resume(replies).await })
    }

    #[napi]
    pub fn collect_output(&self) {
        let printed = self.printed.clone();
        self.inner.on_output(move |stream, text| {
            lock(&printed.pieces).push((stream == Stream::Stderr, text.to_owned()));
            printed.reader.wake();
        });
    }

    /// Each piece, and whether it is of stderr. `token` is woken when there is more.
    #[napi]
    pub fn take_output(&self, event_loop: &EventLoop, token: u32) -> Vec<(bool, String)> {
        self.printed.reader.register(&event_loop.waker(token));
        std::mem::take(&mut *lock(&self.printed.pieces))
    }

    #[napi]
    pub fn set_tools(&self, tools: &Catalog) {
        self.inner.set_tools(&tools.inner);
    }

    #[napi]
    pub fn cancel(&self) {
        self.inner.cancel();
    }

    #[napi]
    pub fn close(&self, env: &Env) {
        called_from(env, || self.inner.close());
    }

    #[napi]
    pub fn set_variables(&self, json: String) -> Operation {
        let session = self.inner.clone();
        Operation::sized(json.len(), async move {
            let json = RawValue::from_string(json).map_err(Error::InvalidJson);
            let json = json.map_err(errors::runtime)?;
            session.set_variables(&json).await.map_err(errors::runtime)
        })
    }

    #[napi]
    pub fn write_file(&self, path: String, contents: &mut Bytes) -> Operation {
        let (session, contents) = (self.inner.clone(), contents.take());
        Operation::sized(contents.size(), async move {
            let contents = contents.join();
            (session.write_file(&path, &contents).await).map_err(errors::runtime)
        })
    }

    #[napi]
    pub fn read_file(&self, path: String) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            let contents = session.read_file(&path).await;
            contents.map(Buffer::from).map_err(errors::runtime)
        })
    }

    #[napi]
    pub fn list_files(&self) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            let files = session.list_files().await.map_err(errors::runtime)?;
            let rows = files.iter().map(|file| (&file.path, file.size));
            errors::to_json(&Vec::from_iter(rows))
        })
    }

    #[napi]
    pub fn checkpoint(&self, is_increment: bool) -> Operation {
        let session = self.inner.clone();
        Operation::new(async move {
            let saved = match is_increment {
                true => session.checkpoint_increment().await,
                false => session.checkpoint().await,
            };
            saved.map(Buffer::from).map_err(errors::runtime)
        })
    }
}
