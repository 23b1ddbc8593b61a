//! How to reach a server: the program to start, or the URL and its credentials.

use indexmap::IndexMap;
use reqwest::Url;
use serde_json::Value;

use super::{file::Entry, variables::Expander};

type Pairs = Vec<(String, String)>;

pub(crate) enum Endpoint {
    Stdio(Launch),
    Http(Remote),
}

pub(crate) struct Launch {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Pairs,
    pub(crate) cwd: Option<String>,
}

pub(crate) struct Remote {
    pub(crate) url: Url,
    pub(crate) headers: Pairs,
    /// `None` if the entry turns OAuth off, or has an `Authorization` header.
    pub(crate) oauth: Option<OAuthSettings>,
}

/// What an authorization server needs if it does not let clients register themselves.
#[derive(Clone, Default)]
pub(crate) struct OAuthSettings {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) redirect_uri: Option<String>,
}

impl Endpoint {
    pub(super) fn new(entry: &Entry, expander: &mut Expander) -> Result<Self, String> {
        // Programs that write these files leave the unused one of the two empty.
        let has_command = !entry.command.is_null() && entry.command != "";
        match (
            has_command,
            entry.url.as_deref().filter(|url| !url.is_empty()),
        ) {
            _ if entry.kind.as_deref() == Some("sse") => Err(
                r#"it has "type": "sse", but only stdio and streamable HTTP are supported"#.into(),
            ),
            (true, None) => Launch::new(entry, expander).map(Self::Stdio),
            (false, Some(url)) => Remote::new(url, entry, expander).map(Self::Http),
            _ => Err(r#"it needs either "command" or "url""#.into()),
        }
    }
}

impl Launch {
    fn new(entry: &Entry, expander: &mut Expander) -> Result<Self, String> {
        let args = entry.args.as_deref().unwrap_or_default();
        let words = match &entry.command {
            Value::Array(words) => words.clone(),
            Value::String(line) if args.is_empty() && is_command_line(line) => {
                line.split_whitespace().map(Value::from).collect()
            }
            Value::String(program) => vec![program.as_str().into()],
            _ => return Err(r#"its "command" must be a string or a list of strings"#.into()),
        };
        let words = words
            .iter()
            .chain(args)
            .map(|word| expander.expand(&scalar(word)?));
        let mut words = words.collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut env = match &entry.env_file {
            Some(path) => read_env_file(path, expander)?,
            None => Vec::new(),
        };
        env.extend(pairs(&entry.env, expander)?);
        let cwd = entry.cwd.as_deref().filter(|cwd| !cwd.is_empty());
        Ok(Self {
            command: words.next().ok_or(r#"its "command" is empty"#)?,
            args: words.collect(),
            env,
            cwd: cwd.map(|cwd| expander.expand(cwd)).transpose()?,
        })
    }
}

/// Such as `npx -y server`. A path may hold spaces of its own, and quotes need a shell.
fn is_command_line(text: &str) -> bool {
    let program = text.split_whitespace().next().unwrap_or_default();
    !program.contains(['/', '\\', '$']) && !text.contains(['"', '\''])
}

fn read_env_file(path: &str, expander: &mut Expander) -> Result<Pairs, String> {
    let path = expander.context.project().join(expander.expand(path)?);
    let fault = |cause: String| format!("cannot read its \"envFile\" {}: {cause}", path.display());
    let text = std::fs::read_to_string(&path).map_err(|error| fault(error.to_string()))?;
    let mut variables = Vec::new();
    for variable in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
        // dotenvy's own message quotes the line, which may be a credential.
        let (name, value) = variable.map_err(|_| {
            let number = variables.len() + 1;
            fault(format!(
                "its setting number {number} is not NAME=value, with quotes around any spaces"
            ))
        })?;
        expander.secrets.add_named(&name, &value);
        variables.push((name, value));
    }
    Ok(variables)
}

impl Remote {
    fn new(url: &str, entry: &Entry, expander: &mut Expander) -> Result<Self, String> {
        let url = Url::parse(&expander.expand(url)?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(r#"its "url" is not an http or https URL"#)?;
        let parts = [Some(url.as_str()), url.query(), url.password()];
        parts
            .into_iter()
            .flatten()
            .for_each(|part| expander.secrets.add(part));
        url.query_pairs()
            .for_each(|(_, value)| expander.secrets.add(&value));

        let headers = pairs(&entry.headers, expander)?;
        let has_credential = headers
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let settings = if entry.oauth.is_null() {
            &entry.auth
        } else {
            &entry.oauth
        };
        let oauth = match has_credential || *settings == false || settings["enabled"] == false {
            true => None,
            false => Some(OAuthSettings::new(settings, expander)?),
        };
        Ok(Self {
            url,
            headers,
            oauth,
        })
    }
}

impl OAuthSettings {
    fn new(settings: &Value, expander: &mut Expander) -> Result<Self, String> {
        let mut text = |keys: &[&str]| {
            let value = keys.iter().find_map(|key| settings[key].as_str());
            value
                .map(|value| expander.expand_setting(value))
                .transpose()
        };
        let client_id = text(&["clientId", "client_id", "CLIENT_ID"])?;
        let client_secret = text(&["clientSecret", "client_secret", "CLIENT_SECRET"])?;
        let on_port = |port| format!("http://localhost:{port}/callback");
        let redirect_uri = text(&["redirectUri", "redirect_uri"])?;
        let redirect_uri = redirect_uri.or(settings["callbackPort"].as_u64().map(on_port));
        let spaced = text(&["scopes", "scope"])?.unwrap_or_default();
        let listed = settings["scopes"].as_array().into_iter().flatten();
        let scopes = listed
            .filter_map(Value::as_str)
            .chain(spaced.split_whitespace());
        client_secret
            .iter()
            .for_each(|secret| expander.secrets.add(secret));
        Ok(Self {
            client_id,
            client_secret,
            scopes: scopes.map(str::to_owned).collect(),
            redirect_uri,
        })
    }
}

/// A null leaves the variable or header out.
fn pairs(
    given: &Option<IndexMap<String, Value>>,
    expander: &mut Expander,
) -> Result<Pairs, String> {
    let pair = |(name, value): (&String, _)| {
        let value = expander.expand_setting(&scalar(value)?)?;
        expander.secrets.add_named(name, &value);
        Ok((name.clone(), value))
    };
    let given = given.iter().flatten().filter(|(_, value)| !value.is_null());
    given.map(pair).collect()
}

/// People write ports and flags without quotes.
fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(r#"the values of its "args", "env" and "headers" must be strings"#.into()),
    }
}
