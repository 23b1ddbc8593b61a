//! Which of a server's tools its entry and its file leave on.
//!
//! A key that seems to restrict and cannot be honoured keeps the server from starting.

use globset::{GlobBuilder, GlobMatcher};
use jsonc_parser::ast::{ObjectProp, Value};

use super::keys::{Effect, effect, is_group, letters, may_restrict};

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
        let ambiguous = [
            String::new(),
            format!("{server}_"),
            format!("{server}."),
            format!("{server}:"),
            format!("mcp_{server}_"),
        ];
        let prefixes = ambiguous.into_iter().chain(self.prefixes());
        let mut names = prefixes.map(|prefix| prefix + tool).chain(self.names());
        // Python, and so a model, writes `_` for what a name cannot hold.
        names.any(|name| {
            pattern.glob.is_match(&name)
                || pattern.glob.is_match(name.replace(['-', '.', ' '], "_"))
        })
    }

    /// What clients write for all of the server's tools.
    fn names(&self) -> [String; 2] {
        ["mcp__", "@"].map(|mark| format!("{mark}{}", self.server))
    }

    /// What they put before a tool's name, and no tool's own name starts with.
    fn prefixes(&self) -> [String; 4] {
        [("", "__"), ("mcp__", "__"), ("", "/"), ("@", "/")]
            .map(|(before, after)| format!("{before}{}{after}", self.server))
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
            (None, _) => (!may_restrict(key, value)).then_some(()),
        }
    }

    /// A member of `"tools": {...}`: a list such as `exclude`, or a switch for one tool.
    fn read_group_member(&mut self, key: &str, member: &ObjectProp) -> Option<()> {
        let name = member.name.as_str();
        let word = letters(name);
        match (effect(&word), &member.value) {
            (_, Value::NullKeyword(_)) => Some(()),
            // Any other word may be a tool's name, even `block` or `hide`.
            (_, Value::BooleanLit(flag)) if !matches!(&*word, "enabled" | "disabled") => {
                let denied = Vec::from_iter((!flag.value).then_some(name));
                self.add_names(Effect::Deny, Some(key), denied)
            }
            (Some(_), _) => self.read_entry_setting(name, &member.value),
            (None, _) => None,
        }
    }

    /// A client's whole settings file has many keys about its own tools, so only those are read
    /// that choose servers, deny tools, or want this server's tools approved.
    fn read_file_setting(&mut self, key: &str, value: &Value) -> Option<()> {
        let word = letters(key);
        if let Value::Object(group) = value {
            if !matches!(&*word, "mcp" | "tools" | "permission" | "permissions") {
                // Such as `"disabledTools": {"server": [...]}`.
                return (!is_tool_list(&word) || group.properties.is_empty()).then_some(());
            }
            for member in &group.properties {
                let name = member.name.as_str();
                let text = member.value.as_string_lit().map(|text| &*text.value);
                let is_off = member
                    .value
                    .as_boolean_lit()
                    .is_some_and(|flag| !flag.value);
                match (&*word, name) {
                    ("mcp", _) if is_tool_list(&letters(name)) => {
                        self.read_file_setting(name, &member.value)?
                    }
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
            (None, Value::Array(_)) if word == "tools" => self.add(Effect::Allow, None, value)?,
            (Some(effect), Value::BooleanLit(flag)) if word.contains("servers") => {
                self.is_server_off |= flag.value == (effect == Effect::Deny);
            }
            (None, _) | (_, Value::NullKeyword(_) | Value::BooleanLit(_)) => {}
            // Claude Code's `enabledMcpjsonServers` only spares a prompt.
            (Some(Effect::Allow), _) if word.contains("mcpjson") => {}
            (Some(effect), _) if word.contains("servers") => {
                let is_named = names(value)?.contains(&&*self.server);
                self.is_server_off |= is_named == (effect == Effect::Deny);
            }
            (Some(Effect::Deny), _) if word.contains("tool") || word.ends_with("list") => {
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
        let (whole_server, prefixes) = (self.names(), self.prefixes());
        let pattern = |name: &str| {
            let name = match effect {
                Effect::Allow if whole_server.iter().any(|whole| whole == name) => "*",
                Effect::Allow => {
                    let own = prefixes
                        .iter()
                        .find_map(|it| name.strip_prefix(it.as_str()));
                    own.unwrap_or(name)
                }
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

/// Whether a key allows or denies tools.
fn is_tool_list(word: &str) -> bool {
    word.contains("tool") && effect(word).is_some()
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
