//! Gives each request its access token, and renews the token when that is due.

use std::sync::Arc;

use reqwest::Url;
use rmcp::transport::auth::{AuthError, CredentialStore, OAuthClientConfig};
use tokio::sync::Mutex;

use super::{
    discovery::{describe, discover},
    store::{LoginFile, SavedLogin},
};
use crate::config::endpoint::Remote;

/// The file is read for every request, so a login, a logout or another process's renewal takes
/// effect at once.
#[derive(Clone)]
pub(crate) struct Tokens {
    url: Url,
    configured_secret: Option<String>,
    file: LoginFile,
    /// Spares the requests of this process a blocked thread each at the file's lock.
    renewing: Arc<Mutex<()>>,
}

impl Tokens {
    /// `None` if the server's entry does not use OAuth.
    pub(crate) fn of(remote: &Remote) -> Option<Self> {
        Some(Self {
            url: remote.url.clone(),
            configured_secret: remote.oauth.as_ref()?.client_secret.clone(),
            file: LoginFile::of(&remote.url)?,
            renewing: Arc::default(),
        })
    }

    /// The token to send, if the user has logged in.
    pub(crate) async fn current(&self) -> Result<Option<String>, String> {
        let Some(login) = self.file.read()? else {
            return Ok(None);
        };
        match login.access_token() {
            // If this fails the old token may still do, and if that is refused the next try says why.
            Some(old) if login.is_expiring() => {
                Ok(self.replace(&old).await.ok().flatten().or(Some(old)))
            }
            token => Ok(token),
        }
    }

    /// A token other than `old`, or `None` if the user has to log in again.
    pub(crate) async fn replace(&self, old: &str) -> Result<Option<String>, String> {
        let turn = self.renewing.clone().lock_owned().await;
        let (tokens, old) = (self.clone(), old.to_owned());
        // In a task, since a cancelled call must not lose the new refresh token.
        let renewing = tokio::spawn(async move {
            let _locks = (turn, tokens.file.lock().await?);
            let Some(mut login) = tokens.file.read()? else {
                return Ok(None);
            };
            if login.access_token() == Some(old) {
                match tokens.refresh(&mut login).await {
                    Ok(()) => tokens.file.write(&login)?,
                    Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => {
                        return Ok(None);
                    }
                    Err(error) => {
                        return Err(format!("cannot renew its login: {}", describe(error)));
                    }
                }
            }
            Ok(login.access_token())
        });
        renewing.await.map_err(|error| error.to_string())?
    }

    /// rmcp sends the refresh token only to the authorization server that issued it.
    async fn refresh(&self, login: &mut SavedLogin) -> Result<(), AuthError> {
        let (mut manager, store) = discover(&self.url).await?;
        let mut client = OAuthClientConfig::new(&login.credentials.client_id, self.url.as_str());
        client.client_secret = login
            .client_secret
            .clone()
            .or(self.configured_secret.clone());
        manager.configure_client(client)?;
        store.save(login.credentials.clone()).await?;
        manager.refresh_token().await?;
        login.credentials = store
            .load()
            .await?
            .ok_or(AuthError::AuthorizationRequired)?;
        Ok(())
    }

    /// A server may quote the token in an error.
    pub(crate) fn redact(&self, message: String) -> String {
        match self
            .file
            .read()
            .ok()
            .flatten()
            .and_then(|login| login.access_token())
        {
            Some(token) if !token.is_empty() => message.replace(&token, "[hidden]"),
            _ => message,
        }
    }
}
