//! Which tools a script may call, and on what terms.

use std::fmt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// What a policy lets scripts do with one tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// Whether scripts can see and call the tool at all.
    pub allowed: bool,
    /// Whether each call waits for an approver.
    pub needs_approval: bool,
    /// How often one session may call the tool.
    pub max_calls: Option<u64>,
}

/// Selects tools by name and hints, and changes some of their [`Access`]. `None` is "not stated".
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rule {
    pub(crate) tools: Option<Globs>,
    pub(crate) read_only: Option<bool>,
    pub(crate) destructive: Option<bool>,
    pub(crate) allow: Option<bool>,
    pub(crate) needs_approval: Option<bool>,
    pub(crate) max_calls: Option<u64>,
}

/// Each setting comes from the last rule that selects the tool and states that setting.
pub(crate) fn access(rules: &[Rule], tool: &str, read_only: bool, destructive: bool) -> Access {
    // MCP gives the destructive hint a meaning only on tools that are not read-only.
    let destructive = destructive && !read_only;
    let mut access = Access {
        allowed: true,
        needs_approval: false,
        max_calls: None,
    };
    for rule in rules {
        if rule.read_only.is_none_or(|hint| hint == read_only)
            && rule.destructive.is_none_or(|hint| hint == destructive)
            && (rule.tools.as_ref()).is_none_or(|globs| globs.is_match(tool))
        {
            access.allowed = rule.allow.unwrap_or(access.allowed);
            access.needs_approval = rule.needs_approval.unwrap_or(access.needs_approval);
            access.max_calls = rule.max_calls.or(access.max_calls);
        }
    }
    access
}

/// The rule as a `[[rules]]` table.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn stated(key: &str, value: Option<impl fmt::Display>) -> Option<String> {
            value.map(|value| format!("{key} = {value}"))
        }
        let hints = [
            stated("read_only", self.read_only),
            stated("destructive", self.destructive),
        ];
        let hints = hints.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let tools = self.tools.as_ref().map(|globs| globs.patterns.clone());
        let lines = [
            stated("tools", tools.map(toml::Value::from)),
            (!hints.is_empty()).then(|| format!("hints = {{ {hints} }}")),
            stated("allow", self.allow),
            stated("needs_approval", self.needs_approval),
            stated("max_calls", self.max_calls),
        ];
        writeln!(f, "[[rules]]")?;
        (lines.iter().flatten()).try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// Patterns for tool names, kept as written so that a policy can be shown and compared.
#[derive(Clone)]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Fails for a pattern that is not valid.
    pub fn new(patterns: Vec<String>) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            // The default differs by platform, and a policy must mean the same everywhere.
            set.add(GlobBuilder::new(pattern).backslash_escape(true).build()?);
        }
        let set = set.build()?;
        Ok(Self { patterns, set })
    }

    /// Whether any of the patterns matches the whole name.
    pub fn is_match(&self, tool: &str) -> bool {
        self.set.is_match(tool)
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl fmt::Debug for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.patterns.fmt(f)
    }
}
