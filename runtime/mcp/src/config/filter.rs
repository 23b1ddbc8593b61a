//! The keys with which clients restrict a server and its tools.
//!
//! Each client spells them its own way, so they are recognised by the words in them. One that seems
//! to restrict and cannot be honoured keeps the server from starting.

use globset::{GlobBuilder, GlobMatcher};
use jsonc_parser::ast::{ObjectProp, Value};

const ALLOW_WORDS: &str =
    "active allow allowed available enable enabled include included isactive only white";
const DENY_WORDS: &str = "black block blocked denied deny disable disabled disallow disallowed \
    exclude excluded forbidden hidden hide";
/// A key with one of these in it guards something.
const GUARD_WORDS: &str = "tool approval confirm permission readonly sandbox";
/// Unless it also has one of these, which grant or only tune.
const HARMLESS_WORDS: &str = "always auto parallel prefix timeout";

#[derive(Default)]
pub(super) struct Filter {
    server: String,
    pub(super) is_server_off: bool,
    /// Why the server must not start.
    pub(super) refusal: Option<String>,
    /// A tool must be in every one of these lists.
    allowed: Vec<Vec<Pattern>>,
    denied: Vec<Pattern>,
}

struct Pattern {
    glob: GlobMatcher,
    /// The entry's key that it stands under. `None` if it is the file's, and so for any server.
    key: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Allow,
    Deny,
}

impl Filter {
    pub(super) fn new<'a>(
        server: &str,
        file_settings: impl Iterator<Item = &'a ObjectProp<'a>>,
        entry_settings: impl Iterator<Item = &'a ObjectProp<'a>>,
    ) -> Self {
        let mut filter = Self {
            server: server.to_owned(),
            ..Self::default()
        };
        let mut refused = Vec::new();
        for ObjectProp { name, value, .. } in file_settings {
            if filter.read_file_setting(name.as_str(), value).is_none() {
                refused.push(name.as_str());
            }
        }
        for ObjectProp { name, value, .. } in entry_settings {
            if filter.read_entry_setting(name.as_str(), value).is_none() {
                refused.push(name.as_str());
            }
        }
        filter.refusal = refused.first().map(|key| {
            format!(
                "it is not started, because {key:?} seems to restrict it in a way that toolcell cannot honour: \
                 remove that key, and use \"disabledTools\", \"enabledTools\" or a policy"
            )
        });
        filter
    }

    pub(super) fn allows(&self, tool: &str) -> bool {
        let is_in = |list: &Vec<Pattern>| list.iter().any(|pattern| pattern.glob.is_match(tool));
        self.allowed.iter().all(is_in)
            && !self.denied.iter().any(|pattern| self.denies(pattern, tool))
    }

    pub(super) fn has_empty_list(&self) -> bool {
        self.allowed.iter().any(Vec::is_empty)
    }

    /// A denial holds under any name that a client gives the tool.
    fn denies(&self, pattern: &Pattern, tool: &str) -> bool {
        let server = &self.server;
        let prefixes = [
            String::new(),
            format!("{server}__"),
            format!("{server}_"),
            format!("{server}."),
            format!("{server}/"),
            format!("@{server}/"),
            format!("mcp__{server}__"),
            format!("mcp_{server}_"),
        ];
        pattern.glob.is_match(format!("mcp__{server}"))
            || prefixes
                .into_iter()
                .any(|prefix| pattern.glob.is_match(prefix + tool))
    }

    /// The entry's patterns that fit none of these tools, each with its key.
    pub(super) fn unmatched(&self, tools: &[String]) -> impl Iterator<Item = (&str, &str)> {
        let allowed = self.allowed.iter().flatten();
        let allowed =
            allowed.filter(|pattern| !tools.iter().any(|tool| pattern.glob.is_match(tool)));
        let denied = self.denied.iter();
        let denied = denied.filter(|pattern| !tools.iter().any(|tool| self.denies(pattern, tool)));
        allowed
            .chain(denied)
            .filter_map(|pattern| Some((pattern.glob.glob().glob(), pattern.key.as_deref()?)))
    }

    /// `None` if it cannot be honoured.
    fn read_entry_setting(&mut self, key: &str, value: &Value) -> Option<()> {
        let word = letters(key);
        let is_about_tools = word.contains("tool");
        match (effect(&word), value) {
            (_, Value::NullKeyword(_)) => Some(()),
            (Some(effect), Value::BooleanLit(flag)) => {
                self.is_server_off |= flag.value == (effect == Effect::Deny);
                Some(())
            }
            // Such as `"disabled": "true"`, which is no tool's name.
            (Some(_), Value::StringLit(_)) if !is_about_tools && word.contains("able") => None,
            (Some(effect), _) => self.add(effect, Some(key), value),
            (None, Value::Object(group)) if is_about_tools && is_group(&word) => {
                let mut members = group.properties.iter();
                members.try_for_each(|member| self.read_group_member(key, member))
            }
            (None, _) if word == "tools" => self.add(Effect::Allow, Some(key), value),
            (None, _) => {
                let has = |words: &str| words.split(' ').any(|part| word.contains(part));
                (!has(GUARD_WORDS) || has(HARMLESS_WORDS) || is_unset(value)).then_some(())
            }
        }
    }

    /// A member of `"tools": {...}`: a list such as `exclude`, or a switch for one tool.
    fn read_group_member(&mut self, key: &str, member: &ObjectProp) -> Option<()> {
        let name = member.name.as_str();
        match (effect(&letters(name)), &member.value) {
            (_, Value::NullKeyword(_)) => Some(()),
            (Some(_), _) => self.read_entry_setting(name, &member.value),
            (None, Value::BooleanLit(flag)) if flag.value => Some(()),
            (None, Value::BooleanLit(_)) => self.add_names(Effect::Deny, Some(key), vec![name]),
            (None, _) => None,
        }
    }

    /// A client's whole settings file has many keys about its own tools, so only those are read
    /// that choose servers, deny tools, or want this server's tools approved.
    fn read_file_setting(&mut self, key: &str, value: &Value) -> Option<()> {
        let word = letters(key);
        if let Value::Object(group) = value {
            if !matches!(&*word, "mcp" | "tools" | "permission" | "permissions") {
                return Some(());
            }
            for member in &group.properties {
                let name = member.name.as_str();
                let text = member.value.as_string_lit().map(|text| &*text.value);
                let is_off = member
                    .value
                    .as_boolean_lit()
                    .is_some_and(|flag| !flag.value);
                match (&*word, name) {
                    ("mcp", _) => {
                        self.read_file_setting(&format!("{name}Servers"), &member.value)?
                    }
                    _ if is_off || text == Some("deny") => {
                        self.add_names(Effect::Deny, None, vec![name])?
                    }
                    _ if text == Some("ask") && (name == "*" || name.contains(&self.server)) => {
                        return None;
                    }
                    (_, "ask")
                        if names(&member.value)?
                            .iter()
                            .any(|tool| tool.contains(&self.server)) =>
                    {
                        return None;
                    }
                    _ => self.read_file_setting(&format!("{name}Tools"), &member.value)?,
                }
            }
            return Some(());
        }
        let verb = ["mcpjson", "mcp", "servers", "amp"]
            .iter()
            .fold(word.clone(), |word, noun| word.replace(noun, ""));
        match (effect(&verb), value) {
            (None, _) | (_, Value::NullKeyword(_) | Value::BooleanLit(_)) => {}
            // Claude Code's `enabledMcpjsonServers` only spares a prompt.
            (Some(Effect::Allow), _) if word.contains("mcpjson") => {}
            (Some(effect), _) if word.contains("servers") => {
                let is_named = names(value)?.contains(&&*self.server);
                self.is_server_off |= is_named == (effect == Effect::Deny);
            }
            (Some(Effect::Deny), _) if word.contains("tool") => {
                self.add(Effect::Deny, None, value)?
            }
            (Some(Effect::Allow), _)
                if verb.starts_with("include") || verb.starts_with("enabled") =>
            {
                if word.contains("tool") {
                    self.add(Effect::Allow, None, value)?;
                }
            }
            (Some(_), _) => {}
        }
        Some(())
    }

    fn add(&mut self, effect: Effect, key: Option<&str>, value: &Value) -> Option<()> {
        self.add_names(effect, key, names(value)?)
    }

    fn add_names(&mut self, effect: Effect, key: Option<&str>, names: Vec<&str>) -> Option<()> {
        let own_prefix = format!("{}__", self.server);
        let pattern = |name: &str| {
            let name = match effect {
                Effect::Allow => name.strip_prefix(&own_prefix).unwrap_or(name),
                // To deny some arguments, as in `tool(argument)`, is to deny the tool.
                Effect::Deny => name.split('(').next()?,
            };
            let mut glob = GlobBuilder::new(name);
            let glob = glob.case_insensitive(effect == Effect::Deny).build();
            let glob = glob.ok()?.compile_matcher();
            Some(Pattern {
                glob,
                key: key.map(str::to_owned),
            })
        };
        let patterns: Vec<_> = names.into_iter().map(pattern).collect::<Option<_>>()?;
        match effect {
            Effect::Allow => self.allowed.push(patterns),
            Effect::Deny => self.denied.extend(patterns),
        }
        Some(())
    }
}

/// The same for `disabledTools`, `disabled_tools` and `Disabled-Tools`.
fn letters(key: &str) -> String {
    key.to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphabetic(), "")
}

/// The key without the words that only say that it lists tools.
fn verb(word: &str) -> String {
    let nouns = ["tools", "tool", "names", "list"].iter();
    nouns.fold(word.to_owned(), |word, noun| word.replace(noun, ""))
}

fn effect(word: &str) -> Option<Effect> {
    let verb = verb(word);
    let is_in = |words: &str| words.split_whitespace().any(|known| known == verb);
    is_in(ALLOW_WORDS)
        .then_some(Effect::Allow)
        .or(is_in(DENY_WORDS).then_some(Effect::Deny))
}

fn is_group(word: &str) -> bool {
    matches!(
        &*verb(word),
        "" | "filter" | "filters" | "config" | "configuration"
    )
}

/// A list of strings, or one string with commas.
fn names<'a>(value: &'a Value) -> Option<Vec<&'a str>> {
    match value {
        Value::StringLit(text) => Some(
            text.value
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .collect(),
        ),
        Value::Array(items) => items
            .elements
            .iter()
            .map(|item| Some(item.as_string_lit()?.value.trim()))
            .collect(),
        _ => None,
    }
}

fn is_unset(value: &Value) -> bool {
    match value {
        Value::BooleanLit(flag) => !flag.value,
        Value::StringLit(text) => matches!(&*text.value, "" | "never"),
        Value::Array(items) => items.elements.is_empty(),
        Value::Object(group) => group.properties.is_empty(),
        Value::NullKeyword(_) => true,
        Value::NumberLit(_) => false,
    }
}
