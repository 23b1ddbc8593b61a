//! The guest's requests, and the host's answers. `_toolcell/host.py` is the other end.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use toolcell_checkpoint::CellStart;

use crate::{Catalog, Limit, Tool, engine::Message};

/// What a cell means. A stored cell replays under the rules that it ran under, so any change in
/// what a script does, or in what its guest asks, needs a new number. `_toolcell/rules.py` lists them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rules(u32);

impl Rules {
    pub(super) const CURRENT: Self = Self(2);

    /// Format 1 has no field for the number, so it leads `globals`, after a sign that no name has.
    const MARK: char = '#';

    pub(super) fn of(start: &CellStart) -> Self {
        let mark = start.globals.lines().next();
        let number = mark.and_then(|line| line.strip_prefix(Self::MARK)?.parse().ok());
        Self(number.unwrap_or(1))
    }

    /// [`CellStart::globals`] for a cell under these rules.
    pub(super) fn mark(self, names: &[&str]) -> String {
        format!("{}{}\n{}", Self::MARK, self.0, names.join("\n"))
    }

    pub(super) fn converts_arguments(self) -> bool {
        self.0 >= 2
    }
}

pub(super) enum Request<'a> {
    /// A new guest wants its first cell, which the host has already sent.
    Ready,
    /// Answered at once. The answer is journalled under the fingerprint.
    Immediate {
        fingerprint: u32,
        request: Immediate<'a>,
    },
    Cancel {
        number: u64,
    },
    /// For a reply, or until the monotonic clock reads `until`.
    Wait {
        until: Option<u64>,
    },
    /// As `Wait`, but replies stay undelivered.
    Sleep {
        until: u64,
    },
    Done {
        return_code: i32,
        limit: Option<Limit>,
        ending: Ending,
    },
}

/// What a cell leaves besides its output. A script can forge all of it.
#[derive(Default)]
pub(super) struct Ending {
    /// The last expression, if JSON can hold it.
    pub value: Option<Box<RawValue>>,
    /// The Python names of the tools whose results the failing code used, nearest first.
    pub used: Vec<String>,
    text: String,
    is_tool_result: bool,
}

impl Ending {
    const MOST_USED: usize = 8;

    /// A line each for the tools used, where the value came from and its JSON, and then its text.
    fn parse(fields: &str) -> Option<Self> {
        let mut fields = fields.splitn(4, '\n');
        let used = fields.next()?.split_whitespace().take(Self::MOST_USED);
        Some(Self {
            used: used.map(str::to_owned).collect(),
            is_tool_result: fields.next()? == "tool",
            // Front ends write it into JSON lines, where a carriage return could forge a line.
            value: RawValue::from_string(fields.next()?.replace('\r', " ")).ok(),
            text: fields.next()?.to_owned(),
        })
    }

    /// The last expression as text, if the model is to see it after this output.
    pub(super) fn shown_after(&self, stdout: &str) -> Option<&str> {
        let is_hidden = self.text.is_empty() || self.is_tool_result && !stdout.is_empty();
        (!is_hidden).then_some(&self.text)
    }
}

pub(super) enum Immediate<'a> {
    Call {
        name: &'a str,
        arguments: &'a str,
    },
    Oversized {
        bytes: usize,
    },
    Describe {
        name: &'a str,
    },
    Names,
    Search {
        arguments: &'a str,
    },
    /// Whether the tool is read-only and, if not, whether a call in the code may not fit its tool.
    Screen {
        name: &'a str,
        code: &'a str,
    },
    /// Why a call can never fit, by an outline of its arguments.
    Misfit {
        name: &'a str,
        outline: &'a str,
    },
    /// The tools that an undefined name may stand for.
    Meant {
        name: &'a str,
    },
}

impl Immediate<'_> {
    /// Whether the answer may take much longer than a slice. The host's own work cannot be interrupted.
    pub(super) fn is_slow(&self, tools: &Catalog) -> bool {
        let (name, bytes) = match self {
            Self::Call { name, arguments } => (name, arguments.len()),
            Self::Screen { name, code } => (name, code.len()),
            Self::Describe { name } => (name, 0),
            Self::Search { .. } | Self::Misfit { .. } | Self::Meant { .. } => return true,
            Self::Oversized { .. } | Self::Names => return false,
        };
        let stub = tools.stubs().get(name);
        bytes > 1 << 16 || stub.is_some_and(|stub| has_costly_schema(stub.tool(), bytes))
    }
}

/// Whether reading the tool's schemas, or checking an input of this size, may outlast a slice.
fn has_costly_schema(tool: &Tool, input_bytes: usize) -> bool {
    let schema = tool.input_schema().get();
    let output_bytes = tool.output_schema().map_or(0, |it| it.get().len());
    schema.len() + output_bytes > 1 << 14
        // Every part of a schema may apply to every value of the input.
        || schema.len() * input_bytes > 1 << 24
        // The first call compiles the patterns, and a short one can take milliseconds.
        || (tool.validator_bytes() == 0 && schema.contains("\"pattern"))
}

impl<'a> Request<'a> {
    /// `None` for anything that our own guest code never sends.
    pub(super) fn parse(message: &'a Message) -> Option<Self> {
        let text = match message {
            Message::Sleep { until } => return Some(Self::Sleep { until: *until }),
            Message::Oversized(bytes) => {
                return Some(Self::Immediate {
                    fingerprint: 0,
                    request: Immediate::Oversized { bytes: *bytes },
                });
            }
            Message::Request(bytes) => str::from_utf8(bytes).ok()?,
        };
        let mut fields = text.splitn(3, '\n');
        let request = match (fields.next()?, fields.next(), fields.next()) {
            ("ready", None, None) => return Some(Self::Ready),
            ("cancel", Some(number), None) => {
                return Some(Self::Cancel {
                    number: number.parse().ok()?,
                });
            }
            ("wait", Some(""), None) => return Some(Self::Wait { until: None }),
            ("wait", Some(seconds), None) => {
                return Some(Self::Wait {
                    until: Some((seconds.parse::<f64>().ok()? * 1e9) as u64),
                });
            }
            ("done", Some(code), Some(rest)) => {
                let (limit, ending) = match rest.split_once('\n') {
                    Some((limit, fields)) => (limit, Ending::parse(fields)?),
                    None => (rest, Ending::default()),
                };
                return Some(Self::Done {
                    return_code: code.parse::<u8>().ok()?.into(),
                    limit: Limit::from_name(limit),
                    ending,
                });
            }
            ("call", Some(name), Some(arguments)) => Immediate::Call { name, arguments },
            ("search", Some(_), Some(arguments)) => Immediate::Search { arguments },
            ("describe", Some(name), _) => Immediate::Describe { name },
            ("screen", Some(name), Some(code)) => Immediate::Screen { name, code },
            ("misfit", Some(name), Some(outline)) => Immediate::Misfit { name, outline },
            ("meant", Some(name), None) => Immediate::Meant { name },
            ("names", None, None) => Immediate::Names,
            _ => return None,
        };
        let fingerprint = u32::from_le_bytes(*Sha256::digest(text).first_chunk()?);
        Some(Self::Immediate {
            fingerprint,
            request,
        })
    }
}

pub(super) fn json(value: &impl Serialize) -> Arc<str> {
    serde_json::to_string(value)
        .expect("answers are plain data")
        .into()
}

pub(super) fn accepted(value: impl Serialize) -> Arc<str> {
    json(&(true, value))
}

/// `kind` is `failed`, `argument` or the name of a limit.
pub(super) fn refused(kind: &str, message: &str) -> Arc<str> {
    json(&(kind, message))
}

pub(super) fn cell(start: &CellStart, convention: &str) -> [Arc<[u8]>; 2] {
    let mut globals: Vec<&str> = start.globals.lines().collect();
    globals.retain(|line| !line.starts_with(Rules::MARK));
    let Rules(rules) = Rules::of(start);
    [
        json(&(
            start.code.len(),
            convention,
            globals,
            start.tools_changed,
            rules,
        ))
        .into(),
        start.code.clone().into(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(text: &str) -> Message {
        Message::Request(text.into())
    }

    #[test]
    fn a_call_keeps_the_fingerprint_that_journals_store() {
        let message = request("call\nfetch\n[[1],\n{}]");
        let Some(Request::Immediate {
            fingerprint,
            request: Immediate::Call { name, arguments },
        }) = Request::parse(&message)
        else {
            panic!("not a call");
        };
        assert_eq!((name, arguments), ("fetch", "[[1],\n{}]"));
        assert_eq!(fingerprint, 0xd4a4_f009);
    }

    #[test]
    fn a_wait_takes_any_number_of_seconds() {
        for (seconds, nanoseconds) in [
            ("", None),
            ("1.5", Some(1_500_000_000)),
            ("-1", Some(0)),
            ("nan", Some(0)),
            ("inf", Some(u64::MAX)),
        ] {
            let message = request(&format!("wait\n{seconds}"));
            let parsed = Request::parse(&message);
            assert!(matches!(parsed, Some(Request::Wait { until }) if until == nanoseconds));
        }
    }

    #[test]
    fn an_end_names_a_known_limit_or_none() {
        for (name, expected) in [("memory", Some(Limit::Memory)), ("", None), ("x", None)] {
            let message = request(&format!("done\n1\n{name}"));
            assert!(matches!(
                Request::parse(&message),
                Some(Request::Done { return_code: 1, limit, .. }) if limit == expected
            ));
        }
    }

    #[test]
    fn an_end_may_carry_a_value_and_the_tools_that_failing_code_used() {
        let ending = |fields: &str| match Request::parse(&request(&format!("done\n0\n\n{fields}")))
        {
            Some(Request::Done { ending, .. }) => ending,
            _ => panic!("not an end"),
        };
        let plain = ending("a b\n\n[1,\r2]\ntwo\nlines");
        assert_eq!(plain.used, ["a", "b"]);
        assert_eq!(plain.shown_after("printed"), Some("two\nlines"));
        assert_eq!(plain.value.unwrap().get(), "[1, 2]");

        let result = ending("\ntool\n{\nseen");
        assert_eq!(result.shown_after(""), Some("seen"));
        assert_eq!(result.shown_after("printed"), None);
        assert!(result.value.is_none());
    }

    #[test]
    fn anything_else_is_no_request() {
        let malformed = [
            "",
            "call\nfetch",
            "cancel\n-1",
            "wait",
            "wait\nsoon",
            "done\n256\n",
        ];
        for text in malformed
            .into_iter()
            .chain(["ready\n", "names\nx", "Ready"])
        {
            assert!(Request::parse(&request(text)).is_none(), "{text:?}");
        }
        assert!(Request::parse(&Message::Request(b"call\n\xff\n[]".into())).is_none());
    }
}
