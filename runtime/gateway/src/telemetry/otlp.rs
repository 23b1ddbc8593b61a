//! Samples spans and sends them over OTLP, with the SDK's own reading of the `OTEL_*` variables.

use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Link, SpanContext, SpanKind, Status, TraceContextExt, TraceFlags};
use opentelemetry::{Context, InstrumentationScope, Key, KeyValue, Value};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Config, SamplingDecision, SpanData, SpanEvents, SpanLinks, SpanProcessor,
};
use reqwest::{Client, Url, redirect};
use serde_json::value::RawValue;
use tokio::runtime::Handle;

use super::settings::{setting, variable};
use super::span::{EndedSpan, SpanHeaders};

const NAME: &str = "toolcell";
/// How long a collector that does not answer can delay a shutdown.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub(super) struct Exporter {
    queue: BatchSpanProcessor,
    config: Config,
    scope: InstrumentationScope,
}

impl Exporter {
    /// The reason for a failure leaves out `endpoint`, which may hold a password.
    pub(super) fn new(endpoint: &str) -> Result<Self, String> {
        if setting("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc")) {
            return Err("OTLP goes over HTTP here, not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and the endpoint to the collector's HTTP port, usually 4318".into());
        }
        let url = (Url::parse(endpoint).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .filter(|_| endpoint.parse::<axum::http::Uri>().is_ok())
            .ok_or("the OTLP endpoint must be a URL that starts with http:// or https://")?;
        let timeout = setting("TIMEOUT").and_then(|milliseconds| milliseconds.parse().ok());
        let timeout = timeout.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
        // A redirect would take the collector's key to another host.
        let client = toolcell_http::client(&url, |client| {
            client.timeout(timeout).redirect(redirect::Policy::none())
        })?;
        let runtime = Handle::current();
        let exporter = (SpanExporter::builder().with_http())
            .with_http_client(Http { client, runtime })
            .build()
            .map_err(|error| error.to_string())?;
        let (mut queue, config) = (
            BatchSpanProcessor::builder(exporter).build(),
            Config::default(),
        );
        queue.set_resource(&resource(&config.resource));
        let scope = InstrumentationScope::builder(NAME).with_version(env!("CARGO_PKG_VERSION"));
        Ok(Self {
            queue,
            config,
            scope: scope.build(),
        })
    }

    /// The identity of a new span, unless the sampler drops it. Without a valid parent it starts a trace.
    pub(super) fn child_of(&self, parent: &SpanHeaders) -> Option<SpanHeaders> {
        let (ids, parent) = (&self.config.id_generator, identity(parent));
        let trace = match parent.is_valid() {
            true => parent.trace_id(),
            false => ids.new_trace_id(),
        };
        let context = (parent.is_valid()).then(|| Context::new().with_remote_span_context(parent));
        // The samplers that a variable can choose look at neither the name nor the attributes.
        let sampler = &self.config.sampler;
        let sample =
            sampler.should_sample(context.as_ref(), trace, "", &SpanKind::Internal, &[], &[]);
        (sample.decision == SamplingDecision::RecordAndSample).then(|| {
            let (span, state) = (ids.new_span_id(), sample.trace_state);
            let own = SpanContext::new(trace, span, TraceFlags::SAMPLED, false, state);
            let (context, mut headers) = (
                Context::new().with_remote_span_context(own),
                SpanHeaders::new(),
            );
            TraceContextPropagator::new().inject_context(&context, &mut headers);
            headers
        })
    }

    pub(super) fn export(&self, ended: EndedSpan) {
        let EndedSpan { span, end, .. } = &ended;
        let (parent, request) = (identity(&span.parent), identity(&ended.request));
        let mut links = SpanLinks::default();
        if request.is_valid() && request.span_id() != parent.span_id() {
            links.links.push(Link::with_context(request));
        }
        let attributes = (span.start.attributes.entries()).chain(end.attributes.entries());
        self.queue.on_end(SpanData {
            span_context: identity(&span.own),
            parent_span_id: parent.span_id(),
            parent_span_is_remote: span.has_remote_parent && parent.is_valid(),
            span_kind: SpanKind::Internal,
            name: span.start.name.clone().into(),
            start_time: span.started_at,
            end_time: ended.ended_at,
            attributes: attributes.filter_map(attribute).collect(),
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links,
            status: end.error.clone().map_or(Status::Unset, Status::error),
            instrumentation_scope: self.scope.clone(),
        });
    }

    /// Blocks.
    pub(super) fn close(&self) {
        // The SDK logs a failure.
        let _ = self.queue.shutdown_with_timeout(CLOSING_TIME);
    }
}

/// The SDK would name the service after the executable, which may be Python.
fn resource(detected: &Resource) -> Resource {
    let listed = detected
        .get(&Key::new("service.name"))
        .map(|name| name.to_string());
    let listed = listed.filter(|name| !name.starts_with("unknown_service"));
    let name = variable("OTEL_SERVICE_NAME").or(listed);
    (Resource::builder().with_service_name(name.unwrap_or_else(|| NAME.into()))).build()
}

/// It is not valid unless the headers are.
fn identity(headers: &SpanHeaders) -> SpanContext {
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), headers);
    context.span().span_context().clone()
}

fn attribute((key, json): (&str, &RawValue)) -> Option<KeyValue> {
    let value: Value = match serde_json::from_str(json.get()).ok()? {
        serde_json::Value::Bool(flag) => flag.into(),
        serde_json::Value::String(text) => text.into(),
        other => (other.as_i64().map(Value::I64)).or(other.as_f64().map(Value::F64))?,
    };
    Some(KeyValue::new(key.to_owned(), value))
}

/// Our client, for the SDK's thread, which has no tokio runtime.
#[derive(Debug)]
struct Http {
    client: Client,
    runtime: Handle,
}

#[async_trait::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // Unlike a conversion, the builder sends a URL's user and password.
        let (head, body) = request.into_parts();
        let request = self.client.request(head.method, head.uri.to_string());
        let request = request.headers(head.headers).body(body);
        // `send` starts its timer when it is called, so that too must be on the runtime.
        let sending = self.runtime.spawn(async move { request.send().await });
        let answer = (sending.await?).map_err(|error| toolcell_http::root_cause(&error))?;
        // The status and the headers say whether to try again. The body could have any size.
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = answer.status();
        response.headers_mut().clone_from(answer.headers());
        Ok(response)
    }
}
