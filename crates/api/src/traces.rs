//! Carries a trace from one process to the next, as a W3C trace context.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub const HEADER: &str = "traceparent";

/// The value of the header that names `span`. It is empty unless traces are exported.
pub fn traceparent(span: &Span) -> String {
    let mut carrier: HashMap<String, String> = HashMap::new();
    if !span.is_disabled() {
        TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    }
    carrier.remove(HEADER).unwrap_or_default()
}

/// Makes `span`, which has not been entered, a part of the caller's trace. A malformed context is ignored.
pub fn continued(span: Span, traceparent: &str) -> Span {
    if !span.is_disabled() && !traceparent.is_empty() {
        let carrier = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}
