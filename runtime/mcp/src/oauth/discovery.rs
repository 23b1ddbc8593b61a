//! Finds the authorization server of an MCP server.

use std::{error::Error, sync::Arc, time::Duration};

use reqwest::{Url, redirect};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, InMemoryCredentialStore, OAuthAddressPolicy, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// A manager that knows the endpoints, and the store into which it puts the tokens that it gets.
pub(super) async fn discover(
    url: &Url,
) -> Result<(AuthorizationManager, InMemoryCredentialStore), AuthError> {
    toolcell_http::install_tls_provider();
    // rmcp's client keeps a public server from sending us to addresses on our own network.
    let mut manager = if url.host_str().is_some_and(toolcell_http::is_loopback) {
        let client = LoopbackClient(OAuthAddressPolicy::new(url));
        AuthorizationManager::new_with_oauth_http_client(url.clone(), Arc::new(client)).await?
    } else if is_on_private_network(url).await {
        AuthorizationManager::new_allowing_private_addresses(url.clone()).await?
    } else {
        AuthorizationManager::new(url.clone()).await?
    };
    let store = InMemoryCredentialStore::new();
    manager.set_credential_store(store.clone());
    let resolution = manager.resolve_metadata().await?;
    manager.set_metadata(resolution.metadata);
    Ok((manager, store))
}

/// rmcp's message often leaves the reason to the error's source.
pub(super) fn describe(error: AuthError) -> String {
    let cause = error.source().map(toolcell_http::root_cause);
    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    format!("{:.500}{cause}", error.to_string())
}

async fn is_on_private_network(url: &Url) -> bool {
    let addresses = tokio::net::lookup_host((url.host_str().unwrap_or_default(), 0)).await;
    let policy = OAuthAddressPolicy::new(url);
    addresses.is_ok_and(|mut addresses| {
        addresses.all(|address| !policy.allows_resolved_ip(address.ip()))
    })
}

/// For a server on this machine. rmcp's client would send its tokens through the proxy, and needs
/// CA certificates even for plain HTTP.
struct LoopbackClient(OAuthAddressPolicy);

impl OAuthHttpClient for LoopbackClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let request = reqwest::Request::try_from(request.request)?;
            if !self.0.allows_url(request.url()) {
                return Err(format!("{} is not an address that it may name", request.url()).into());
            }
            let client = toolcell_http::client(request.url(), |builder| {
                builder.redirect(redirect::Policy::none()).timeout(TIMEOUT)
            });
            let mut response = client?.execute(request).await?;
            let mut whole = http::Response::new(Vec::new());
            *whole.status_mut() = response.status();
            *whole.headers_mut() = response.headers().clone();
            while let Some(chunk) = response.chunk().await? {
                whole.body_mut().extend(chunk);
                if whole.body().len() > MAX_RESPONSE_BYTES {
                    return Err("the response is too large".into());
                }
            }
            Ok(whole)
        })
    }
}
