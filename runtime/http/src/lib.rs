//! Builds toolcell's HTTP clients, so that all of them treat TLS and proxies alike.
//!
//! It is for toolcell's own crates, and is not a stable interface.
#![doc(hidden)]

use std::{error::Error, net::IpAddr};

use reqwest::{Client, ClientBuilder, Url};

/// A client for requests to `url`. It uses the environment's proxy unless `url` is on loopback,
/// which a proxy could not reach.
pub fn client(
    url: &Url,
    configure: impl Fn(ClientBuilder) -> ClientBuilder,
) -> Result<Client, String> {
    install_tls_provider();
    let builder = || match url.host_str().is_some_and(is_loopback) {
        true => configure(Client::builder().no_proxy()),
        false => configure(Client::builder()),
    };
    match builder().build() {
        // reqwest wants the system's CA certificates even for plain HTTP, and slim images have none.
        Err(_) if url.scheme() == "http" => builder().tls_certs_only([]).build(),
        built => built,
    }
    .map_err(|error| {
        format!(
            "cannot set up HTTP: {}. HTTPS needs the system's CA certificates, or a file of them in SSL_CERT_FILE",
            root_cause(&error)
        )
    })
}

/// Makes ring the process's TLS provider, unless the program has chosen one.
pub fn install_tls_provider() {
    #[allow(deprecated, reason = "ring is the provider that builds without CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Whether the host of a URL or of a `Host` header is this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The innermost cause of an error, without the URL, which may hold a credential.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let message = error.to_string();
    match error.downcast_ref().and_then(reqwest::Error::url) {
        Some(url) => message.replace(&format!(" for url ({url})"), ""),
        None => message,
    }
}
