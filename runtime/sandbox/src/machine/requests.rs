//! Checks and answers the guest's requests: calls, searches and look-ups of tools.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use toolcell_checkpoint::{Entry, Ledger};
use toolcell_stubs::Arguments;

use super::{
    cell::Cell,
    protocol::{self, Immediate, Rules},
};
use crate::{
    Call, Catalog, Hit, Limit, Policy, Query, Tool,
    rules::{self, Earlier, Refusal},
};

const MOST_HITS: usize = 100;

/// A script that uses one of these may reach a tool without spelling its name.
const REFLECTIVE_BUILTINS: [&str; 6] = ["globals", "locals", "vars", "dir", "eval", "exec"];

/// The tools that a cell needs as globals: defining all of a large catalog would cost more than most scripts.
pub(super) fn globals_for<'a>(code: &'a str, tools: &'a Catalog, all: bool) -> Vec<&'a str> {
    let stubs = tools.stubs();
    let mut words: Vec<&str> = code
        .split(|letter| !unicode_ident::is_xid_continue(letter))
        .collect();
    words.sort_unstable();
    words.dedup();
    if all || words.iter().any(|word| REFLECTIVE_BUILTINS.contains(word)) {
        return stubs.names().collect();
    }
    words.retain(|word| stubs.get(word).is_some());
    words
}

pub(super) struct RequestHandler<'a> {
    pub tools: Catalog,
    pub rules: Rules,
    pub policy: &'a Policy,
    pub ledger: &'a mut Ledger,
    pub cell: &'a mut Cell,
}

impl RequestHandler<'_> {
    /// The journal's entry and the guest's answer, or the limit that ends the cell.
    pub(super) fn answer(
        &mut self,
        fingerprint: u32,
        request: Immediate<'_>,
    ) -> Result<(Entry, Arc<str>), Limit> {
        if request.is_slow(&self.tools) {
            // Another thread takes over this worker's other scripts meanwhile.
            return tokio::task::block_in_place(|| self.answer_here(fingerprint, request));
        }
        self.answer_here(fingerprint, request)
    }

    fn answer_here(
        &mut self,
        fingerprint: u32,
        request: Immediate<'_>,
    ) -> Result<(Entry, Arc<str>), Limit> {
        let json = match request {
            Immediate::Call { .. } if self.cell.accepted >= self.policy.limits.calls => {
                return Err(Limit::Calls);
            }
            Immediate::Call { name, arguments } => match self.call(name, arguments) {
                Ok((number, tool, binding)) => {
                    return Ok((
                        Entry::Call {
                            fingerprint,
                            tool,
                            binding,
                        },
                        protocol::accepted(number),
                    ));
                }
                Err(refusal) => refusal,
            },
            Immediate::Oversized { bytes } => {
                let fact = format!("the input is {bytes} bytes");
                self.refuse(Refusal::past(Limit::Input, &self.policy.limits, &fact))
            }
            Immediate::Describe { name } => self.describe(name),
            Immediate::Names => protocol::json(&self.tools.stubs().names().collect::<Vec<_>>()),
            Immediate::Search { arguments } => self.search(arguments),
            Immediate::Screen { name, code } => self.screen(name, code),
            Immediate::Misfit { name, outline } => self.misfit(name, outline),
            Immediate::Meant { name } => protocol::json(&self.tools.stubs().meant_by(name)),
        };
        Ok((
            Entry::Answer {
                fingerprint,
                json: json.clone(),
            },
            json,
        ))
    }

    fn call(&mut self, name: &str, arguments: &str) -> Result<(u64, String, String), Arc<str>> {
        let tools = self.tools.clone();
        let stub = tools
            .stubs()
            .get(name)
            .ok_or_else(|| self.refuse(Refusal::unavailable(name)))?;
        let (binding, input) = Arguments::parse(arguments)
            .and_then(|arguments| match self.rules.converts_arguments() {
                true => stub.bind_converting(&arguments, tools.convention()),
                false => stub.bind(&arguments, tools.convention()),
            })
            .map_err(|message| protocol::refused("argument", &message))?;

        let tool = stub.tool();
        let earlier = Earlier {
            calls: calls_made(self.ledger, tool),
            input_bytes: self.cell.usage.input_bytes,
        };
        let needs_approval = rules::authorise_valid(self.policy, tool, name, &input, earlier)
            .map_err(|refusal| self.refuse(refusal))?;

        let number = self.ledger.next_call;
        self.ledger.next_call = number.wrapping_add(1);
        self.ledger
            .calls_by_tool
            .insert(tool.name().to_owned(), earlier.calls.saturating_add(1));
        self.cell.accept(
            &self.ledger.salt,
            number,
            tool.name(),
            input,
            needs_approval,
        );
        Ok((
            number,
            tool.name().to_owned(),
            protocol::json(&binding).to_string(),
        ))
    }

    fn refuse(&mut self, Refusal { limit, message }: Refusal) -> Arc<str> {
        self.cell.refusals.extend(limit);
        protocol::refused(limit.map_or("failed", Limit::name), &message)
    }

    fn describe(&self, name: &str) -> Arc<str> {
        let convention = self.tools.convention();
        protocol::json(&self.tools.stubs().get(name).map(|stub| {
            let example = stub
                .examples(convention)
                .first()
                .map(|call| format!("\nExample: {call}"));
            json!({
                "definition": stub.definition(convention),
                "parameters": stub.parameters().collect::<Vec<_>>(),
                "usage": stub.signature(convention) + &example.unwrap_or_default(),
            })
        }))
    }

    fn screen(&self, name: &str, code: &str) -> Arc<str> {
        let stubs = self.tools.stubs();
        let writer = stubs.get(name).filter(|stub| !stub.tool().read_only());
        protocol::json(&writer.map(|_| stubs.may_misfit(code, self.tools.convention())))
    }

    fn misfit(&self, name: &str, outline: &str) -> Arc<str> {
        let call = (self.tools.stubs().get(name)).zip(Arguments::parse(outline).ok());
        let convention = self.tools.convention();
        protocol::json(&call.and_then(|(stub, outline)| stub.misfit(&outline, convention)))
    }

    fn search(&self, arguments: &str) -> Arc<str> {
        #[derive(Serialize)]
        struct Found {
            name: String,
            definition: String,
        }
        type SearchArguments = ((String, usize, bool), serde::de::IgnoredAny);

        let Ok(((query, limit, is_regex), _)) = serde_json::from_str::<SearchArguments>(arguments)
        else {
            return protocol::refused(
                "argument",
                "usage: search_tools(query: str, limit: int = 5, regex: bool = False)",
            );
        };
        let query = Query::new(query, limit.min(MOST_HITS)).regex(is_regex);
        match self.tools.find(query.callable_from_code()) {
            Ok(hits) => {
                let found = |hit: Hit| {
                    Some(Found {
                        name: hit.python_name?,
                        definition: hit.definition,
                    })
                };
                protocol::accepted(Vec::from_iter(hits.into_iter().filter_map(found)))
            }
            Err(error) => protocol::refused("argument", &error.to_string()),
        }
    }
}

/// Checks a restored call as a new one would be checked. Returns whether it needs approval.
pub(super) fn authorise_restored(
    call: &Call,
    tools: &Catalog,
    policy: &Policy,
    ledger: &Ledger,
) -> Result<bool, String> {
    let stub = tools.stubs().for_tool(&call.name);
    let tool = stub
        .ok_or_else(|| Refusal::unavailable(&call.name).message)?
        .tool();
    // The ledger has counted this call already.
    let earlier_calls = calls_made(ledger, tool).saturating_sub(1);
    rules::authorise(policy, tool, &call.input, earlier_calls).map_err(|refusal| refusal.message)
}

fn calls_made(ledger: &Ledger, tool: &Tool) -> u64 {
    ledger.calls_by_tool.get(tool.name()).copied().unwrap_or(0)
}
