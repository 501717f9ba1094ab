//! Logs, and OpenTelemetry's traces and metrics. Nothing is sent unless an `OTEL_*` variable says where.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use gpuledger_core::quote;
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::Registry;
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use crate::output::Format;

/// How long an exit waits for what has not been exported.
const FLUSH_TIME: Duration = Duration::from_secs(3);

/// What a server gives at `/metrics`.
pub(crate) static METRICS: LazyLock<Registry> = LazyLock::new(Registry::new);

/// A command that keeps running. Only these export traces and metrics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Daemon {
    Server,
    Collector,
}

#[derive(Default)]
pub(crate) struct Exporters {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// How a signal is exported, if it is. `signal` is TRACES or METRICS. As OpenTelemetry specifies,
/// case does not matter, and a value that is not known is warned of and ignored.
fn protocol(signal: &str, warnings: &mut Vec<String>) -> Option<Protocol> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return None;
    }
    let mut choices = |name: &str, known: [&'static str; 2]| -> Vec<&'static str> {
        let find = |value: &str| {
            let found = known.into_iter().find(|choice| choice.eq_ignore_ascii_case(value.trim()));
            if found.is_none() {
                warnings.push(format!(
                    "{name} has {}, which is ignored; set it to {}",
                    quote(value),
                    known.join(" or ")
                ));
            }
            found
        };
        variable(name).iter().flat_map(|list| list.split(',')).filter_map(find).collect()
    };
    let names = |setting: &str| {
        [format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")]
    };
    let exporters = choices(&format!("OTEL_{signal}_EXPORTER"), ["otlp", "none"]);
    let has_endpoint = names("ENDPOINT").iter().any(|name| variable(name).is_some());
    let is_wanted = exporters.contains(&"otlp") || (exporters.is_empty() && has_endpoint);
    if !is_wanted {
        return None;
    }
    match names("PROTOCOL").iter().find_map(|name| choices(name, ["grpc", "http/protobuf"]).pop()) {
        Some("grpc") => Some(Protocol::Grpc),
        _ => Some(Protocol::HttpBinary),
    }
}

fn resource(daemon: Daemon) -> Resource {
    let resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));
    match daemon {
        _ if is_named => resource.build(),
        Daemon::Server => resource.with_service_name("gpuledger-server").build(),
        Daemon::Collector => resource.with_service_name("gpuledger-collector").build(),
    }
}

impl Exporters {
    /// Call it within the runtime, which gRPC exporters need.
    fn new(daemon: Daemon, warnings: &mut Vec<String>) -> Result<Self> {
        const UNUSABLE: &str = "OTLP cannot be set up; check the OTEL_* variables";
        let mut exporters = Self::default();
        let mut metrics = SdkMeterProvider::builder().with_resource(resource(daemon));
        if let Some(protocol) = protocol("TRACES", warnings) {
            let exporter = match protocol {
                Protocol::Grpc => SpanExporter::builder().with_tonic().with_protocol(protocol).build(),
                _ => SpanExporter::builder().with_http().with_protocol(protocol).build(),
            };
            let exporter = exporter.context(UNUSABLE)?;
            exporters.traces = Some(
                SdkTracerProvider::builder()
                    .with_resource(resource(daemon))
                    .with_batch_exporter(exporter)
                    .build(),
            );
        }
        if let Some(protocol) = protocol("METRICS", warnings) {
            let exporter = match protocol {
                Protocol::Grpc => MetricExporter::builder().with_tonic().with_protocol(protocol).build(),
                _ => MetricExporter::builder().with_http().with_protocol(protocol).build(),
            };
            metrics = metrics.with_periodic_exporter(exporter.context(UNUSABLE)?);
        } else if daemon == Daemon::Collector {
            return Ok(exporters);
        }
        if daemon == Daemon::Server {
            let page = opentelemetry_prometheus::exporter()
                .with_registry(METRICS.clone())
                .scope_info_enabled(false)
                .without_target_info();
            metrics = metrics.with_reader(page.build()?);
        }
        let provider = metrics.build();
        opentelemetry::global::set_meter_provider(provider.clone());
        exporters.metrics = Some(provider);
        Ok(exporters)
    }

    /// Flushes the exporters. They wait for the runtime, so this is done on a blocking thread.
    pub(crate) async fn finish(self) {
        let flush = move || {
            if let Some(traces) = self.traces {
                let _ = traces.shutdown_with_timeout(FLUSH_TIME);
            }
            if let Some(metrics) = self.metrics {
                let _ = metrics.shutdown();
            }
        };
        let _ = tokio::time::timeout(2 * FLUSH_TIME, tokio::task::spawn_blocking(flush)).await;
    }
}

/// Logging begins even if the exporters cannot be set up, so that it can say so.
pub(crate) fn start(daemon: Option<Daemon>, log_format: Format) -> Result<Exporters> {
    let mut warnings = Vec::new();
    let exporters = daemon.map_or(Ok(Exporters::default()), |daemon| Exporters::new(daemon, &mut warnings));

    let wanted = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(if daemon.is_some() { "warn,gpuledger=info" } else { "warn" }));
    let log = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let log = match log_format {
        Format::Text => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };

    let traces = exporters.as_ref().ok().and_then(|exporters| exporters.traces.as_ref()).map(|provider| {
        let is_own = filter_fn(|metadata| {
            metadata.target().starts_with("gpuledger")
                && (metadata.is_span() || *metadata.level() <= Level::INFO)
        });
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("gpuledger"))
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(is_own.with_max_level_hint(Level::DEBUG))
    });
    tracing_subscriber::registry().with(log.with_filter(wanted)).with(traces).init();

    for warning in &warnings {
        tracing::warn!("{warning}");
    }
    exporters
}
