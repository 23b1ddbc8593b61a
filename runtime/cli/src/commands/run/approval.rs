//! Asks a person about the calls that the policy holds for approval.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};

use anyhow::Result;
use toolcell::Call;

use crate::terminal;

pub(super) const NOBODY: &str = "nobody";
const KEYBOARD: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };
/// About a screenful. More would push the tool's name out of sight.
const SHOWN_BYTES: usize = 1500;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Approver {
    /// Ask on the terminal; without one, refuse
    #[default]
    Terminal,
    /// In JSON-lines mode, send approval_request lines and read approval_response lines
    Stdio,
    /// Refuse
    None,
}

/// The person at the terminal, and what they have approved for the whole run.
#[derive(Default)]
pub(super) struct Person {
    approved_tools: HashSet<String>,
    reported_absent: bool,
}

impl Person {
    /// The answer, and who gave it.
    pub(super) async fn approves(&mut self, call: &Call) -> Result<(bool, String)> {
        let user = format!("terminal, uid {}", rustix::process::getuid().as_raw());
        if self.approved_tools.contains(&call.name) {
            return Ok((true, user));
        }
        // Stdin may be carrying the script or its replies.
        let keyboard = std::io::stderr()
            .is_terminal()
            .then(|| File::open(KEYBOARD));
        let Some(Ok(keyboard)) = keyboard else {
            if !std::mem::replace(&mut self.reported_absent, true) {
                terminal::say(format_args!(
                    "refusing {:?} and any other call that needs approval: there is no terminal to ask on",
                    call.name
                ));
            }
            return Ok((false, NOBODY.to_owned()));
        };

        let input = call.input.get();
        let (shown, hidden) = input.split_at(input.floor_char_boundary(SHOWN_BYTES));
        terminal::say(format_args!(
            "the script wants to call {:?} with {shown}",
            call.name
        ));
        if !hidden.is_empty() {
            terminal::say(format_args!(
                "{} more bytes of that input are not shown",
                hidden.len()
            ));
        }
        terminal::ask("allow it? [y]es, [N]o, [a]ll calls of this tool:");
        let read = tokio::task::spawn_blocking(|| BufReader::new(keyboard).lines().next());
        let answer = read.await?.and_then(Result::ok).unwrap_or_default();
        let approved = match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => true,
            "a" | "all" => {
                self.approved_tools.insert(call.name.clone());
                true
            }
            _ => false,
        };
        Ok((approved, user))
    }
}
