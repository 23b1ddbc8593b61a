//! How the host gives a session variables.
//!
//! They are set by a cell of our own, `variables.py`, which gets them as one string of JSON. So they
//! replay as any cell does, on both engines and in every format of checkpoint.

use futures::FutureExt;
use serde::Serialize;

use super::{Session, Thread};
use crate::{Error, limit::MIB};

const PROGRAM: &str = include_str!("variables.py");
/// Of that cell, in the audit trail and in a checkpoint.
const CELL_ID: &str = "variables";

impl Session {
    /// Gives scripts a global variable for each entry of a map or field of a struct, between cells.
    ///
    /// The values cross as JSON, of at most the policy's `input_mib`. Pass a `RawValue` to keep its
    /// key order and digits. After an error, no variable has been set.
    pub async fn set_variables(&self, variables: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let json = serde_json::to_string(variables);
        let json = json.map_err(|error| Error::Variables(error.to_string()))?;
        if !json.starts_with('{') {
            return Err(Error::Variables("they are not a JSON object".into()));
        }
        let (bytes, most) = (json.len() as u64, self.policy().limits.input_mib);
        if bytes > most * MIB {
            return Err(Error::Variables(format!(
                "they are {bytes} bytes of JSON, and the policy's input_mib is {most}; \
                 write a file instead"
            )));
        }
        // The first cell after a faulty replay is told what was lost, and the model must read that.
        let note = self.run_program(&json, "").await?;
        if !note.is_empty() {
            self.run_program("{}", &note).await?;
        }
        Ok(())
    }

    /// Returns the cell's stderr.
    async fn run_program(&self, json: &str, note: &str) -> Result<String, Error> {
        // A JSON string, as serde_json writes it, is a Python literal of the same text.
        let [json, note] = [json, note].map(serde_json::Value::from);
        let code = format!("{PROGRAM}\n\n__set_variables__({json}, {note})\n");

        let serial = self.control.next_serial();
        let mut machine = self.lock().await?;
        // `code_kib` is for what a model writes.
        machine.accept_cell("")?;
        let running = machine.run(Thread::Worker, move |it| {
            (it.run_cell(serial, CELL_ID.into(), code.into(), false)).boxed()
        });
        let (mut machine, ()) = running.await?;
        let mut step = machine.take_step()?;
        // Only a guest that a script has tampered with pauses here.
        if step.result.is_none() {
            machine.kill(crate::Limit::Cancelled);
            step = machine.take_step()?;
        }
        let result = step.result.ok_or(Error::CellRunning)?;
        if result.return_code != 0 {
            let cause = result.stderr.lines().last().unwrap_or("the cell exited");
            return Err(Error::Variables(cause.into()));
        }
        Ok(result.stderr)
    }
}
