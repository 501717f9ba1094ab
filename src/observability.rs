//! Logs, and OpenTelemetry's traces and metrics. Nothing is sent unless an `OTEL_*` variable says where.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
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

pub(crate) static METRICS: LazyLock<Registry> = LazyLock::new(Registry::new);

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

/// `signal` is TRACES or METRICS.
fn is_exported(signal: &str) -> Result<bool> {
    let of_signal = |setting: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"))
            .or(variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
    };
    let is_wanted = match variable(&format!("OTEL_{signal}_EXPORTER")).as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => false,
        None => of_signal("ENDPOINT").is_some(),
        Some("otlp") => true,
        Some("none") => false,
        Some(_) => {
            bail!("OTEL_{signal}_EXPORTER names an exporter that gpuledger lacks; set it to otlp or none")
        }
    };
    if is_wanted && of_signal("PROTOCOL").is_some_and(|it| it != "grpc" && it != "http/protobuf") {
        bail!(
            "OTEL_EXPORTER_OTLP_PROTOCOL names a protocol that gpuledger lacks; set it to grpc or http/protobuf"
        );
    }
    Ok(is_wanted)
}

fn resource(daemon: Daemon) -> Resource {
    let resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
    match daemon {
        _ if is_named => resource.build(),
        Daemon::Server => resource.with_service_name("gpuledger-server").build(),
        Daemon::Collector => resource.with_service_name("gpuledger-collector").build(),
    }
}

impl Exporters {
    /// Call it within the runtime, which gRPC exporters need.
    fn new(daemon: Daemon) -> Result<Self> {
        const UNUSABLE: &str = "OTLP cannot be set up; check the OTEL_* variables";
        let (mut exporters, mut metrics) =
            (Self::default(), SdkMeterProvider::builder().with_resource(resource(daemon)));
        if is_exported("TRACES")? {
            let exporter = SpanExporter::builder().build().context(UNUSABLE)?;
            exporters.traces = Some(
                SdkTracerProvider::builder()
                    .with_resource(resource(daemon))
                    .with_batch_exporter(exporter)
                    .build(),
            );
        }
        if is_exported("METRICS")? {
            metrics = metrics.with_periodic_exporter(MetricExporter::builder().build().context(UNUSABLE)?);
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
        opentelemetry::global::set_meter_provider(exporters.metrics.insert(metrics.build()).clone());
        Ok(exporters)
    }

    /// The exporters wait for the runtime, so this is done beside it.
    pub(crate) async fn finish(self) {
        let flush = move || {
            let _ = self.traces.map(|it| it.shutdown_with_timeout(FLUSH_TIME));
            let _ = self.metrics.map(|it| it.shutdown());
        };
        let _ = tokio::time::timeout(2 * FLUSH_TIME, tokio::task::spawn_blocking(flush)).await;
    }
}

/// Logging begins even if the exporters cannot be set up, so that it can say so.
pub(crate) fn start(daemon: Option<Daemon>, log_format: Format) -> Result<Exporters> {
    let exporters = daemon.map_or(Ok(Exporters::default()), Exporters::new);
    let wanted = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(if daemon.is_some() { "warn,gpuledger=info" } else { "warn" }));
    let log = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let log = match log_format {
        Format::Text => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let traces = exporters.as_ref().ok().and_then(|it| it.traces.as_ref()).map(|provider| {
        let is_own = filter_fn(|it| {
            it.target().starts_with("gpuledger") && (it.is_span() || *it.level() <= Level::INFO)
        });
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("gpuledger"))
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(is_own.with_max_level_hint(Level::DEBUG))
    });
    tracing_subscriber::registry().with(log.with_filter(wanted)).with(traces).init();
    exporters
}
