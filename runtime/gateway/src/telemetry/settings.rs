//! The `OTEL_*` variables that the SDK leaves to us.

pub(super) fn is_wanted() -> bool {
    let is_disabled =
        variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let exporters = variable("OTEL_TRACES_EXPORTER").unwrap_or_else(|| "otlp".into());
    !is_disabled && (exporters.split(',')).any(|name| name.trim().eq_ignore_ascii_case("otlp"))
}

/// The OTLP exporter's setting for traces, or else the one for all signals.
pub(super) fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// OpenTelemetry takes an empty variable as one that is not set.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
