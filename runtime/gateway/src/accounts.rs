//! The owner behind an access token. A client renews its token in mid-conversation, so its
//! containers belong to the organisation and workspace that the upstream names for the token.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use toolcell::lock;

use crate::client::Client;
use crate::containers::Containers;
use crate::upstream::HttpUpstream;
use crate::{ApiError, ids};

/// How long the upstream's word is taken, and so how long a revoked token keeps its containers.
const TRUSTED_FOR: Duration = Duration::from_secs(5 * 60);
const MAX_TOKENS: usize = 4096;

/// Owners, and when each was learned, by a digest of the token and the workspace that it asks for.
pub(crate) struct Accounts(Mutex<LruCache<String, (String, Instant)>>);

impl Default for Accounts {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_TOKENS)))
    }
}

impl Accounts {
    /// `None` if the client's key stands for itself.
    pub(crate) async fn owner(
        &self,
        client: &Client,
        upstream: &HttpUpstream,
        containers: &Containers,
    ) -> Result<Option<String>, ApiError> {
        let Some(token) = client
            .access_token()
            .filter(|_| upstream.takes_client_keys())
        else {
            return Ok(None);
        };
        let workspace = client.anthropic_headers.get("anthropic-workspace-id");
        let workspace = workspace.and_then(|value| value.to_str().ok());
        let key = ids::digest([token, workspace.unwrap_or_default()]);
        let known = lock(&self.0).get(&key).cloned();
        if let Some((owner, _)) = known.filter(|(_, since)| since.elapsed() < TRUSTED_FOR) {
            return Ok(Some(owner));
        }
        // The first release stored containers under the token itself, and they must still open.
        let account = match containers.has_any(&client.owner).await? {
            true => None,
            false => upstream.account(client).await?,
        };
        let owner = account.map_or_else(
            || client.owner.clone(),
            |(organisation, named)| {
                let workspace = named.as_deref().or(workspace).unwrap_or_default();
                ids::digest(["account", &organisation, workspace])
            },
        );
        lock(&self.0).insert(key, (owner.clone(), Instant::now()));
        Ok(Some(owner))
    }
}
