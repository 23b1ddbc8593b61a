//! The policy's rules for one call, whether a script makes it, a restore finds it unanswered, or
//! a model makes it directly.

use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use crate::{Limit, Limits, Policy, Tool, limit::MIB};

/// Why a call may not be made, or its result not delivered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The limit that it is past, if that is the reason.
    pub limit: Option<Limit>,
    /// For the model.
    pub message: String,
}

impl Refusal {
    pub(crate) fn past(limit: Limit, limits: &Limits, fact: &str) -> Self {
        Self {
            limit: Some(limit),
            message: format!("{fact}: {}", limit.advice(limits)),
        }
    }

    /// Unknown, denied and direct-only tools get the same words, so that a script learns nothing
    /// of the last two.
    pub(crate) fn unavailable(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(200)];
        Self {
            limit: None,
            message: format!("no tool named {name:?} can be called from this script"),
        }
    }
}

/// What the calls before this one have used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Earlier {
    /// Of the same tool, in the session.
    pub calls: u64,
    /// Of any tool, in the cell.
    pub input_bytes: u64,
}

/// Checks a call against its tool's schema and the policy. Returns whether it needs approval.
pub fn authorise(
    policy: &Policy,
    tool: &Tool,
    input: &RawValue,
    earlier_calls: u64,
) -> Result<bool, Refusal> {
    tool.validate(input).map_err(|error| Refusal {
        limit: None,
        message: format!("{}: {error}", tool.name()),
    })?;
    let earlier = Earlier {
        calls: earlier_calls,
        ..Earlier::default()
    };
    authorise_valid(policy, tool, tool.name(), input, earlier)
}

/// [`authorise`] for an input that binding has validated. Messages call the tool `name`.
pub(crate) fn authorise_valid(
    policy: &Policy,
    tool: &Tool,
    name: &str,
    input: &RawValue,
    earlier: Earlier,
) -> Result<bool, Refusal> {
    let (limits, bytes) = (&policy.limits, input.get().len() as u64);
    let access = policy.access(tool.name(), tool.read_only(), tool.destructive());
    if !access.allowed {
        return Err(Refusal::unavailable(name));
    }
    if bytes > limits.input_mib * MIB || earlier.input_bytes + bytes > limits.total_input_mib * MIB
    {
        let fact = format!("the input of {name} is {bytes} bytes");
        return Err(Refusal::past(Limit::Input, limits, &fact));
    }
    if let Some(most) = access.max_calls.filter(|most| earlier.calls >= *most) {
        let fact = format!("{name} has reached its limit of {most} calls");
        return Err(Refusal::past(Limit::ToolCalls, limits, &fact));
    }
    Ok(access.needs_approval)
}

/// Checks the size of a result of the tool `name`.
pub fn check_result(limits: &Limits, name: &str, bytes: usize) -> Result<(), Refusal> {
    if bytes as u64 > limits.result_mib * MIB {
        let fact = format!("{name} returned {bytes} bytes");
        return Err(Refusal::past(Limit::Result, limits, &fact));
    }
    Ok(())
}

/// When a call times out that was issued, or approved, at `since`.
pub fn expiry(limits: &Limits, since: Instant) -> Instant {
    since + Duration::from_secs_f64(limits.call_seconds)
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;

    fn refund() -> Tool {
        let schema = json!({"type": "object", "properties": {"note": {"type": "string"}}});
        Tool::new("refund", "", &schema).unwrap()
    }

    fn note(length: usize) -> Box<RawValue> {
        to_raw_value(&json!({"note": "x".repeat(length)})).unwrap()
    }

    fn check(policy: &str, input: &RawValue, earlier: u64) -> Result<bool, Option<Limit>> {
        let policy = Policy::from_toml(policy).unwrap();
        authorise(&policy, &refund(), input, earlier).map_err(|refusal| refusal.limit)
    }

    #[test]
    fn tool_rules_allow_hold_or_deny() {
        let under = |rule: &str| check(&format!("[[rules]]\n{rule}"), &note(1), 0);
        assert_eq!(check("", &note(1), 0), Ok(false));
        assert_eq!(under("needs_approval = true"), Ok(true));
        assert_eq!(under("allow = false"), Err(None));
    }

    #[test]
    fn the_cap_counts_earlier_calls() {
        let after = |earlier| check("[[rules]]\nmax_calls = 2", &note(1), earlier);
        assert_eq!(after(1), Ok(false));
        assert_eq!(after(2), Err(Some(Limit::ToolCalls)));
    }

    #[test]
    fn an_input_must_fit_the_schema() {
        let input = to_raw_value(&json!({"note": [1]})).unwrap();
        let refusal = authorise(&Policy::default(), &refund(), &input, 0).unwrap_err();
        assert!(refusal.message.starts_with("refund: "), "{refusal:?}");
        assert!(refusal.message.contains("note"), "{refusal:?}");
    }

    #[test]
    fn inputs_are_limited_singly_and_in_all() {
        let limits = "[limits]\ninput_mib = 1\ntotal_input_mib = 2";
        let fitting = MIB as usize - note(0).get().len();
        assert_eq!(check(limits, &note(fitting), 0), Ok(false));
        let refused = Err(Some(Limit::Input));
        assert_eq!(check(limits, &note(fitting + 1), 0), refused);

        let policy = Policy::from_toml(limits).unwrap();
        let after = |input_bytes| {
            let earlier = Earlier {
                calls: 0,
                input_bytes,
            };
            authorise_valid(&policy, &refund(), "refund", &note(fitting), earlier)
                .map_err(|refusal| refusal.limit)
        };
        assert_eq!((after(MIB), after(MIB + 1)), (Ok(false), refused));
    }

    #[test]
    fn a_result_may_be_as_large_as_the_limit() {
        let policy = Policy::from_toml("[limits]\nresult_mib = 1").unwrap();
        assert!(check_result(&policy.limits, "read", 1 << 20).is_ok());
        let refusal = check_result(&policy.limits, "read", (1 << 20) + 1).unwrap_err();
        assert_eq!(refusal.limit, Some(Limit::Result));
        assert!(refusal.message.starts_with("read returned 1048577 bytes: "));
    }
}
