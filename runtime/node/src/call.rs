//! Tool calls and their replies.

use std::time::Instant;

use napi::{Env, Result, bindgen_prelude::ObjectFinalize};
use napi_derive::napi;

use crate::{bytes::Bytes, errors, operation::Operation};

/// A larger input stays here until JavaScript asks for it.
const INLINE_BYTES: usize = 4 << 10;

/// `CallRow` in `lib/native.d.ts`.
pub(crate) type Row<'a> = (
    &'a str,
    &'a str,
    &'a str,
    bool,
    Option<i64>,
    &'static str,
    Option<&'a str>,
);

pub(crate) fn row(call: &toolcell::Call, now: Instant) -> Row<'_> {
    (
        &call.id,
        &call.name,
        &call.caller.tool_id,
        call.needs_approval,
        call.expires.map(|time| milliseconds_until(time, now)),
        call.outcome.name(),
        Some(call.input.get()).filter(|input| input.len() <= INLINE_BYTES),
    )
}

/// Rounded up, so that a timer is not early. Whole numbers are also quicker to write and read.
pub(crate) fn milliseconds_until(time: Instant, now: Instant) -> i64 {
    (((time - now).as_secs_f64() - (now - time).as_secs_f64()) * 1000.0).ceil() as i64
}

/// `kind` is a `ReplyKind` of `lib/native.d.ts`.
pub(crate) fn answer(call: &toolcell::Call, kind: &str, text: String) -> toolcell::Reply {
    match kind {
        "json" => {
            (call.reply_json(text)).unwrap_or_else(|error| call.unwritable(&error.to_string()))
        }
        "text" => call.reply_text(text),
        "unwritable" => call.unwritable(&text),
        "refused" => call.refuse(),
        "timedOut" => call.time_out(),
        _ => call.fail(text),
    }
}

#[napi]
pub struct Call {
    inner: toolcell::Call,
}

#[napi(custom_finalize)]
pub struct Reply {
    pub(crate) inner: toolcell::Reply,
    /// What V8 has been told of.
    reported_bytes: i64,
}

#[napi]
impl Reply {
    /// V8 sees only a small object, and so no reason to collect it soon.
    #[napi]
    pub fn report_size(&mut self, env: &Env) -> Result<()> {
        self.reported_bytes = self.inner.text().len() as i64;
        env.adjust_external_memory(self.reported_bytes).map(drop)
    }
}

impl Reply {
    fn of(inner: toolcell::Reply) -> Self {
        Self {
            inner,
            reported_bytes: 0,
        }
    }
}

impl ObjectFinalize for Reply {
    fn finalize(self, env: Env) -> Result<()> {
        env.adjust_external_memory(-self.reported_bytes).map(drop)
    }
}

impl Call {
    pub(crate) fn of(call: Option<&toolcell::Call>) -> Result<Self> {
        let unknown = || errors::of_class("ToolcellError", "there is no such call");
        let inner = call.ok_or_else(unknown)?.clone();
        Ok(Self { inner })
    }
}

#[napi]
impl Call {
    #[napi]
    pub fn input(&self) -> String {
        self.inner.input.get().to_owned()
    }

    #[napi]
    pub fn reply(&self, kind: String, text: String) -> Reply {
        Reply::of(answer(&self.inner, &kind, text))
    }

    #[napi]
    pub fn reply_large(&self, kind: String, text: &mut Bytes) -> Operation {
        let (call, text) = (self.inner.clone(), text.take());
        Operation::sized(text.size(), async move {
            Ok(Reply::of(answer(&call, &kind, text.join_text())))
        })
    }
}
