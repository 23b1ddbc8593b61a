//! The values of an entry that may be credentials, to be kept out of messages.

/// Shorter values, such as a port or "true", would be found in innocent text.
const MIN_SECRET_BYTES: usize = 6;

/// Parts of the names of variables and headers that hold credentials.
const SECRET_NAMES: &str = "AUTH COOKIE CREDENTIAL DSN KEY PASS SECRET TOKEN URI URL";

/// Longest first, so that one which contains another is removed whole.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn add(&mut self, secret: &str) {
        if secret.len() >= MIN_SECRET_BYTES {
            let position = self.0.partition_point(|known| known.len() > secret.len());
            self.0.insert(position, secret.to_owned());
        }
    }

    /// Adds the value of a variable or header, if its name is like a credential's.
    pub(super) fn add_named(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_uppercase();
        if SECRET_NAMES.split(' ').any(|part| name.contains(part)) {
            self.add(value);
            // The last word is the token of "Bearer ...".
            self.add(value.rsplit(' ').next().unwrap_or_default());
        }
    }

    pub(super) fn redact(&self, message: String) -> String {
        let hide = |message: String, secret: &String| message.replace(secret, "[hidden]");
        self.0.iter().fold(message, hide)
    }
}
