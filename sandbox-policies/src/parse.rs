//! Reads policy files. Anything unknown is an error, since a rule that is skipped fails open.

use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::advice;
use crate::limits::FIELDS;
use crate::rules::{Globs, Rule};
use crate::{Limits, Policy, PolicyError};

const TOP_KEYS: [&str; 3] = ["extends", "limits", "rules"];
const RULE_KEYS: [&str; 5] = ["tools", "hints", "allow", "needs_approval", "max_calls"];
const HINT_KEYS: [&str; 2] = ["read_only", "destructive"];

type Value<'a> = Spanned<DeValue<'a>>;

type Presets = fn(&str) -> Result<Policy, PolicyError>;

/// Reads `text`, starting from the preset that it extends, or else from `base`.
pub(crate) fn policy(
    text: &str,
    path: Option<&Path>,
    base: fn() -> Policy,
    preset: Presets,
) -> Result<Policy, PolicyError> {
    let text = text.trim_start_matches('\u{feff}');
    Source { text, path }.policy(base, preset)
}

struct Source<'a> {
    text: &'a str,
    path: Option<&'a Path>,
}

impl Source<'_> {
    fn policy(&self, base: fn() -> Policy, preset: Presets) -> Result<Policy, PolicyError> {
        if self.text.trim_start().starts_with("```") {
            return Err(self.fault(0..0, "remove the Markdown fence (```) around the policy"));
        }
        let top = DeTable::parse(self.text)
            .map_err(|error| self.fault(error.span().unwrap_or_default(), error.message()))?
            .into_inner();
        self.check_keys(&top, &TOP_KEYS)?;

        let mut policy = match top.get("extends") {
            None => base(),
            Some(value) => {
                let name = (value.get_ref().as_str())
                    .ok_or_else(|| self.expected(value, "extends", "the name of a preset"))?;
                preset(name).map_err(|error| self.fault(value.span(), error.to_string()))?
            }
        };
        if let Some(value) = top.get("limits") {
            self.limits(value, &mut policy.limits)?;
        }
        if let Some(value) = top.get("rules") {
            let rules = (value.get_ref().as_array())
                .ok_or_else(|| self.expected(value, "rules", "tables headed [[rules]]"))?;
            for rule in rules {
                policy.rules.push(self.rule(rule)?);
            }
        }
        Ok(policy)
    }

    fn limits(&self, value: &Value<'_>, limits: &mut Limits) -> Result<(), PolicyError> {
        let table = self.table(value, "limits", &limit_keys())?;
        for field in FIELDS {
            if let Some(value) = table.get(field.name) {
                let number = number(value)
                    .filter(|&number| field.accepts(number))
                    .ok_or_else(|| self.expected(value, field.name, &field.range()))?;
                (field.set)(limits, number);
            }
        }
        Ok(())
    }

    fn rule(&self, value: &Value<'_>) -> Result<Rule, PolicyError> {
        let table = self.table(value, "a rule", &RULE_KEYS)?;
        let mut rule = Rule {
            allow: self.flag(table, "allow")?,
            needs_approval: self.flag(table, "needs_approval")?,
            ..Rule::default()
        };
        if let Some(tools) = table.get("tools") {
            rule.tools = Some(self.globs(tools)?);
        }
        if let Some(hints) = table.get("hints") {
            let hints = self.table(hints, "hints", &HINT_KEYS)?;
            rule.read_only = self.flag(hints, "read_only")?;
            rule.destructive = self.flag(hints, "destructive")?;
        }
        if let Some(cap) = table.get("max_calls") {
            let count = integer(cap).and_then(|count| u64::try_from(count).ok());
            let wrong = || self.expected(cap, "max_calls", "a whole number from 0");
            rule.max_calls = Some(count.ok_or_else(wrong)?);
        }
        if rule.allow.is_none() && rule.needs_approval.is_none() && rule.max_calls.is_none() {
            let cause = "this rule does nothing; give it allow, needs_approval or max_calls";
            return Err(self.fault(value.span(), cause));
        }
        if rule.read_only == Some(true) && rule.destructive == Some(true) {
            let cause = "this rule selects nothing; a read-only tool is never destructive";
            return Err(self.fault(value.span(), cause));
        }
        Ok(rule)
    }

    fn globs(&self, value: &Value<'_>) -> Result<Globs, PolicyError> {
        let wrong = |value| self.expected(value, "tools", "a pattern or a list of patterns");
        let items = match value.get_ref() {
            DeValue::Array(items) if !items.is_empty() => items,
            _ => std::slice::from_ref(value),
        };
        let patterns = items.iter().map(|item| match item.get_ref().as_str() {
            Some(pattern) if !pattern.is_empty() => Ok(pattern.to_owned()),
            _ => Err(wrong(item)),
        });
        Globs::new(patterns.collect::<Result<_, _>>()?)
            .map_err(|error| self.fault(value.span(), error.to_string()))
    }

    fn flag(&self, table: &DeTable<'_>, key: &str) -> Result<Option<bool>, PolicyError> {
        let flag = |value: &Value<'_>| {
            (value.get_ref().as_bool()).ok_or_else(|| self.expected(value, key, "true or false"))
        };
        table.get(key).map(flag).transpose()
    }

    fn table<'v, 'i>(
        &self,
        value: &'v Value<'i>,
        what: &str,
        keys: &[&str],
    ) -> Result<&'v DeTable<'i>, PolicyError> {
        let table =
            (value.get_ref().as_table()).ok_or_else(|| self.expected(value, what, "a table"))?;
        self.check_keys(table, keys)?;
        Ok(table)
    }

    fn check_keys(&self, table: &DeTable<'_>, known: &[&str]) -> Result<(), PolicyError> {
        let unknown = table
            .keys()
            .filter(|key| !known.contains(&&**key.get_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else {
            return Ok(());
        };
        let name: &str = key.get_ref();
        let cause = match name {
            "deny" => {
                "unknown key \"deny\"; deny tools with allow = false in a [[rules]] table".into()
            }
            _ if TOP_KEYS.contains(&name) => format!("{name} belongs above the first table"),
            _ if RULE_KEYS.contains(&name) => format!("{name} belongs in a [[rules]] table"),
            _ if HINT_KEYS.contains(&name) => {
                format!("{name} belongs in a rule's hints, as in hints = {{ {name} = true }}")
            }
            _ if limit_keys().contains(&name) => format!("{name} belongs under [limits]"),
            _ => format!("unknown key {name:?}; {}", advice(name, known)),
        };
        Err(self.fault(key.span(), cause))
    }

    fn expected(&self, value: &Value<'_>, what: &str, wanted: &str) -> PolicyError {
        let found = match value.get_ref() {
            DeValue::Table(_) => "a table".into(),
            DeValue::Array(items) if items.is_empty() => "an empty list".into(),
            DeValue::Array(_) => "a list".into(),
            DeValue::String(text) => format!("the text {text:?}"),
            _ => self.text[value.span()].to_owned(),
        };
        self.fault(
            value.span(),
            format!("{what} must be {wanted}, not {found}"),
        )
    }

    fn fault(&self, span: Range<usize>, cause: impl Into<String>) -> PolicyError {
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        PolicyError::Invalid {
            path: self.path.map(Path::to_owned),
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            cause: cause.into(),
        }
    }
}

fn limit_keys() -> Vec<&'static str> {
    FIELDS.iter().map(|field| field.name).collect()
}

fn integer(value: &Value<'_>) -> Option<i64> {
    let integer = value.get_ref().as_integer()?;
    i64::from_str_radix(integer.as_str(), integer.radix()).ok()
}

fn number(value: &Value<'_>) -> Option<f64> {
    match value.get_ref() {
        DeValue::Float(float) => float.as_str().parse().ok(),
        _ => integer(value).map(|integer| integer as f64),
    }
}
