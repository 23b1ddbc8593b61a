//! The sandbox that holds a task's data, tools and right answer.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolcell::{Catalog, CellResult, Convention, Runtime, Session};
use toolcell_json::to_text;

use crate::task::{Cell, KIT, Role};
use crate::{Error, Task};

pub(super) struct Referee<'a> {
    pub(super) task: &'a Task,
    pub(super) brief: Brief,
    pub(super) catalog: Catalog,
    /// An action has changed the data, so the next run needs a new referee.
    pub(super) is_spent: bool,
    session: Session,
}

/// What a task tells the model's side.
#[derive(Deserialize)]
pub(super) struct Brief {
    pub(super) summary: String,
    pub(super) prompt: String,
    pub(super) searches: Vec<String>,
    tools: Box<RawValue>,
    actions: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct ToolResult {
    pub(super) text: String,
    pub(super) failed: bool,
}

impl<'a> Referee<'a> {
    pub(super) async fn new(
        runtime: &Runtime,
        task: &'a Task,
        seed: u64,
        size: Option<u64>,
    ) -> Result<Self, Error> {
        let session = runtime.session(&Catalog::default());
        for (file, text) in KIT {
            session
                .write_file(file.trim_start_matches("kit/"), text.as_bytes())
                .await?;
        }
        let main = format!("{}.py", task.name());
        if KIT
            .iter()
            .any(|(file, _)| file.strip_prefix("kit/") == Some(&main))
        {
            return Err(task.fault("its name is that of a module of the kit"));
        }
        for (file, bytes) in &task.files {
            session
                .write_file(file, bytes)
                .await
                .map_err(|error| task.fault(error))?;
        }
        let brief: Brief = ask(&session, task, "load", &(main, seed, size)).await?;
        let catalog = Catalog::from_json(brief.tools.get()).map_err(|error| task.fault(error))?;
        Ok(Self {
            task,
            brief,
            catalog: catalog.with_convention(Convention::Hosted),
            is_spent: false,
            session,
        })
    }

    /// Runs one round of calls. One that breaks its tool's schema fails without running.
    pub(super) async fn call(
        &mut self,
        calls: &[(&str, &RawValue)],
    ) -> Result<Vec<ToolResult>, Error> {
        let check = |&(name, input): &(&str, &RawValue)| match self.catalog.get(name) {
            Some(tool) => tool
                .validate(input)
                .err()
                .map(|fault| format!("Invalid input: {fault}")),
            None => Some(format!("There is no tool named {name}")),
        };
        let faults: Vec<Option<String>> = calls.iter().map(check).collect();
        let valid: Vec<_> = calls
            .iter()
            .zip(&faults)
            .filter(|(_, fault)| fault.is_none())
            .map(|(call, _)| call)
            .collect();
        self.is_spent |= valid
            .iter()
            .any(|(name, _)| self.brief.actions.iter().any(|action| action == name));
        let mut results = ask::<Vec<ToolResult>>(&self.session, self.task, "call", &valid)
            .await?
            .into_iter();
        let result = |fault: Option<String>| {
            fault
                .map(|text| ToolResult { text, failed: true })
                .or_else(|| results.next())
        };
        Ok(faults.into_iter().filter_map(result).collect())
    }

    /// Puts a wrong version before the first script that parses a tool's result, if one does.
    pub(super) async fn add_wrong_guess(&self, cells: &mut Vec<Cell>) -> Result<(), Error> {
        for (index, cell) in cells.iter().enumerate() {
            if let Some(code) = ask(&self.session, self.task, "guess_wrong", &[&cell.code]).await? {
                let role = Role::WrongGuess;
                cells.insert(index, Cell { code, role });
                break;
            }
        }
        Ok(())
    }

    /// What is wrong with the model's last reply or with its actions, if anything.
    pub(super) async fn judge(&self, reply: &str) -> Result<Option<String>, Error> {
        ask(&self.session, self.task, "judge", &[reply]).await
    }
}

async fn ask<T: DeserializeOwned>(
    session: &Session,
    task: &Task,
    verb: &str,
    arguments: &impl Serialize,
) -> Result<T, Error> {
    session
        .write_file(".request", to_text(&(verb, arguments)).as_bytes())
        .await?;
    let result = session
        .start("import referee; referee.serve()")
        .await?
        .result;
    let result = result.expect("a session without tools never pauses");
    if result.return_code != 0 {
        return Err(task.fault(cause_of(&result)));
    }
    serde_json::from_slice(&session.read_file(".response").await?)
        .map_err(|error| task.fault(error))
}

/// A traceback in one line: its last message, and the innermost place outside the kit.
fn cause_of(result: &CellResult) -> String {
    let mut lines = result
        .stderr
        .lines()
        .rev()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let message = lines.next().unwrap_or("it exited");
    let is_ours = |line: &str| {
        ["referee.py", "taskkit.py", "runpy"]
            .iter()
            .any(|file| line.contains(file))
    };
    let place = lines
        .filter_map(|line| line.strip_prefix("File "))
        .find(|line| line.contains(".py\"") && !is_ours(line));
    place.map_or_else(|| message.into(), |place| format!("{message} ({place})"))
}
