//! Expands the variables that clients allow in a servers file.

use std::{
    collections::HashMap,
    path::{MAIN_SEPARATOR_STR, Path, PathBuf},
};

use super::secrets::Secrets;

/// Where a servers file is being read.
pub(super) struct Context<'a> {
    /// Its absolute path.
    pub(super) file: Option<PathBuf>,
    pub(super) environment: &'a dyn Fn(&str) -> Option<String>,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        file: Option<&Path>,
        environment: &'a dyn Fn(&str) -> Option<String>,
    ) -> Self {
        let file = file.and_then(|file| std::path::absolute(file).ok());
        Self { file, environment }
    }

    pub(super) fn of_process(file: Option<&Path>) -> Self {
        Self::new(file, &|name| std::env::var(name).ok())
    }

    fn home(&self) -> Option<PathBuf> {
        let home = (self.environment)("HOME").map(PathBuf::from);
        home.or_else(dirs::home_dir)
    }

    /// The folder that holds `.mcp.json` or `.vscode/mcp.json` and the like. A file of another name,
    /// or of the user's own, belongs to no project, and then this is the working folder.
    pub(super) fn project(&self) -> PathBuf {
        let is_hidden = |path: &&Path| {
            let name = path.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(b".")
        };
        let hidden = self.file.iter().flat_map(|file| file.ancestors().take(2));
        let project = hidden.filter(is_hidden).find_map(Path::parent);
        match project.filter(|project| Some(*project) != self.home().as_deref()) {
            Some(project) => project.to_owned(),
            None => std::env::current_dir().unwrap_or_default(),
        }
    }

    /// The variables that editors define themselves.
    fn predefined(&self, name: &str) -> Option<String> {
        let path = match name {
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => self.project(),
            "workspaceFolderBasename" => self.project().file_name()?.into(),
            "userHome" => self.home()?,
            "cwd" => std::env::current_dir().ok()?,
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ => return None,
        };
        path.into_os_string().into_string().ok()
    }
}

/// Expands the values of one entry, and notes those that may be credentials.
pub(super) struct Expander<'a> {
    pub(super) context: &'a Context<'a>,
    input_defaults: &'a HashMap<String, String>,
    pub(super) secrets: Secrets,
}

impl<'a> Expander<'a> {
    pub(super) fn new(context: &'a Context, input_defaults: &'a HashMap<String, String>) -> Self {
        Self {
            context,
            input_defaults,
            secrets: Secrets::default(),
        }
    }

    /// Replaces a leading `~`, `${...}` and `{env:VAR}`. What it puts in is not expanded again.
    pub(super) fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        if text == "~" || text.starts_with("~/") {
            (expanded, text) = (self.value_of("userHome")?, &text[1..]);
        }
        while let Some((before, rest)) = text.split_once('{') {
            let is_reference = |reference: &str| {
                let name = reference.strip_prefix("env:");
                before.ends_with('$') || name.is_some_and(is_variable_name)
            };
            match rest
                .split_once('}')
                .filter(|(inner, _)| is_reference(inner))
            {
                Some((reference, after)) => {
                    expanded += before.strip_suffix('$').unwrap_or(before);
                    expanded += &self.value_of(reference)?;
                    text = after;
                }
                None => {
                    expanded.extend([before, "{"]);
                    text = rest;
                }
            }
        }
        Ok(expanded + text)
    }

    /// As [`Self::expand`], for a variable or header, where `$NAME` and `Bearer $NAME` count too.
    /// A password may look like that, so it stays as it is unless `NAME` is set.
    pub(super) fn expand_setting(&mut self, text: &str) -> Result<String, String> {
        match text.split_once('$') {
            Some((scheme @ ("" | "Bearer "), name))
                if (self.context.environment)(name).is_some() =>
            {
                Ok(scheme.to_owned() + &self.value_of(name)?)
            }
            _ => self.expand(text),
        }
    }

    fn value_of(&mut self, reference: &str) -> Result<String, String> {
        let environment = self.context.environment;
        if let Some(id) = reference.strip_prefix("input:") {
            let name = id
                .to_ascii_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let given = environment(&name).or_else(|| environment(reference));
            given.iter().for_each(|value| self.secrets.add(value));
            return given.or_else(|| self.input_defaults.get(id).cloned()).ok_or_else(|| {
                format!("only an editor can ask for ${{{reference}}}: set the environment variable {name}")
            });
        }
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        let value = environment(name)
            .filter(|value| default.is_none() || !value.is_empty())
            .or_else(|| self.context.predefined(name))
            .or(default.map(str::to_owned))
            .ok_or_else(|| format!("the environment variable {name} is not set"))?;
        self.secrets.add_named(name, &value);
        Ok(value)
    }
}

fn is_variable_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
