//! The client of an S3-compatible bucket.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, RetryConfig};
use reqwest::Url;

const SHAPE: &str =
    "its URL must be s3://BUCKET or s3://BUCKET/PREFIX, perhaps with ?credentials=role";

/// `url` names the bucket, and the `AWS_` variables give the rest.
pub(super) fn open(url: &str) -> Result<PrefixStore<AmazonS3>, String> {
    let url = Url::parse(url).map_err(|_| SHAPE)?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.port().is_none();
    let bucket = url.host_str().filter(|_| url.scheme() == "s3" && is_plain);
    let bucket = bucket.ok_or(SHAPE)?;
    let prefix = Path::from_url_path(url.path()).map_err(|_| SHAPE)?;
    let builder = AmazonS3Builder::from_env();
    let setting = |key: Key| {
        builder
            .get_config_value(&key)
            .filter(|value| !value.is_empty())
    };
    match url.query() {
        Some("credentials=role") => {}
        Some(_) => return Err(SHAPE.into()),
        None if setting(Key::AccessKeyId)
            .and(setting(Key::SecretAccessKey))
            .is_some() => {}
        // Without keys the client would ask the machine's metadata service for some.
        None => {
            return Err("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or end its URL with ?credentials=role to use the role of this machine or pod".into());
        }
    }
    let endpoint = setting(Key::S3Endpoint).or(setting(Key::Endpoint));
    let endpoint = Url::parse(endpoint.as_deref().unwrap_or("https://s3.amazonaws.com"));
    let endpoint = endpoint
        .ok()
        .filter(|endpoint| matches!(endpoint.scheme(), "http" | "https"))
        .ok_or("AWS_ENDPOINT_URL must start with http:// or https://")?;
    let client = toolcell_http::client(&endpoint, |client| {
        client
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(60))
    })?;
    let store = builder
        .with_bucket_name(bucket)
        .with_http_connector(Connector(client))
        // Some compatible servers cannot delete several objects in one request.
        .with_disable_bulk_delete(true)
        // A client is waiting, and has retries of its own.
        .with_retry(RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(30),
            ..RetryConfig::default()
        })
        .build()
        .map_err(|error| error.to_string())?;
    Ok(PrefixStore::new(store, prefix))
}

/// Gives the bucket the same TLS and proxy rules as our other clients.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
