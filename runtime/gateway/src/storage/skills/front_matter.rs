//! The YAML at the top of a `SKILL.md`.

use serde::Deserialize;

const MAX_BYTES: usize = 16 << 10;
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
const RESERVED_WORDS: [&str; 2] = ["anthropic", "claude"];

pub(super) struct FrontMatter {
    /// Safe as the name of a folder.
    pub(super) name: String,
    pub(super) description: String,
}

#[derive(Deserialize)]
#[serde(expecting = "lines of `key: value`")]
struct Written {
    name: Option<String>,
    description: Option<String>,
}

impl FrontMatter {
    /// A skill that gives no name takes that of its folder.
    pub(super) fn read(file: &[u8], folder: Option<&str>) -> Result<Self, String> {
        let text = str::from_utf8(file).map_err(|_| "it must be saved as UTF-8")?;
        let yaml = yaml(text.trim_start_matches('\u{feff}'))?;
        let written: Written = serde_norway::from_str(yaml).map_err(|error| {
            // It comes with text that is copied from a page, and looks like any other space.
            if yaml.contains(":\u{a0}") {
                return "its front matter has a no-break space after a `:`".to_owned();
            }
            format!("its front matter is not valid: {error}")
        })?;
        let name = written.name.or(folder.map(Into::into));
        let name = name.ok_or("its front matter has no `name`")?;
        let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        if !(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(is_allowed) {
            return Err(format!(
                "`name` must be 1 to {MAX_NAME} lower-case letters, digits and hyphens"
            ));
        }
        let description = written.description.unwrap_or_default().trim().to_owned();
        if description.is_empty() {
            return Err("its front matter has no `description`".into());
        }
        if description.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()) {
            return Err("`description` has a control character".into());
        }
        Ok(Self { name, description })
    }

    /// The service's further rules, which an operator's own skills need not keep.
    pub(super) fn check_as_upload(&self) -> Result<(), String> {
        if let Some(word) = RESERVED_WORDS
            .iter()
            .find(|word| self.name.contains(**word))
        {
            return Err(format!("`name` must not contain `{word}`"));
        }
        if self.description.chars().count() > MAX_DESCRIPTION {
            return Err(format!(
                "`description` is longer than {MAX_DESCRIPTION} characters"
            ));
        }
        if has_tag(&self.description) {
            return Err("`description` must not contain an XML tag".into());
        }
        Ok(())
    }
}

/// From the start to the second `---` line, so that an error's line number is that of the file.
fn yaml(text: &str) -> Result<&str, String> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (mut length, mut is_open) = (0, false);
    for line in text.split_inclusive(['\n', '\r']) {
        if length > MAX_BYTES {
            return Err(format!(
                "its front matter must end with a line of `---` within {} KiB",
                MAX_BYTES >> 10
            ));
        } else if is_fence(line) && is_open {
            return Ok(&text[..length]);
        } else if is_fence(line) {
            is_open = true;
        } else if !is_open && !line.trim().is_empty() {
            break;
        }
        length += line.len();
    }
    Err("it must start with `name` and `description` between two lines of `---`".into())
}

/// A comparison such as `a < b` is no tag.
fn has_tag(text: &str) -> bool {
    text.split('<').skip(1).any(|rest| {
        rest.contains('>') && rest.starts_with(|c: char| c.is_alphabetic() || "/!?_".contains(c))
    })
}
