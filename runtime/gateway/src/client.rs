//! Who sent a request.

/// What the headers of a request say about its sender.
#[derive(Clone, Default)]
pub(crate) struct Client {
    /// A digest of the key that was presented. Containers belong to it.
    pub(crate) owner: String,
    /// The key itself, when it is meant for the upstream rather than for us.
    pub(crate) upstream_key: Option<String>,
    pub(crate) api_version: Option<String>,
    pub(crate) betas: Vec<String>,
    pub(crate) request_id: String,
    /// Whether it has sent this request before, if its SDK says.
    pub(crate) is_retry: Option<bool>,
}

impl Client {
    pub(crate) fn has_beta(&self, name: &str) -> bool {
        self.betas.iter().any(|beta| beta == name)
    }
}
