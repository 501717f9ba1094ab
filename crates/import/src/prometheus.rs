//! The answers of Prometheus's query API, from a file or from the server itself.

use std::sync::atomic::Ordering;
use std::time::Duration;

use gpuledger_core::{HOUR, Instant, Invalid, MINUTE, Millis, Span, quote};
use serde_json::Value;

use crate::Options;
use crate::dcgm::{Labels, METRICS, Metric, label, metric};
use crate::report::{Fault, Report};
use crate::scrapes::Scrapes;

/// So that a scrape just outside the range can cover its edge.
const MARGIN: Millis = 5 * MINUTE;
const ANSWER_BYTES_MAX: u64 = 128 << 20;
/// The stretch that is asked for at once grows or shrinks, to keep an answer near this.
const POINTS_WANTED: usize = 400_000;
const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backfill {
    pub url: String,
    pub span: Span,
    /// Label matchers, such as `cluster="a"`. May be empty.
    pub matchers: String,
    pub token: Option<String>,
}

/// Adds the points that are after `after`.
fn add(
    answer: &Value,
    after: Instant,
    scrapes: &mut Scrapes,
    options: &Options,
    report: &mut Report,
) -> Result<(), Invalid> {
    let Some(all) = answer["data"]["result"].as_array().filter(|_| answer["status"] == "success") else {
        let problem =
            format!("Prometheus gave no result: {}", quote(answer["error"].as_str().unwrap_or_default()));
        return Err(Invalid::new(problem, "correct the query"));
    };
    if let Some(warning) = answer["warnings"].get(0) {
        report.note(format!("Prometheus warns that its answer may be incomplete: {warning}"));
    }
    let mut has_unnamed = false;
    for series in all {
        let members = series["metric"].as_object().into_iter().flatten();
        let labels: Labels =
            members.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
        let name = label(&labels, &["__name__"]);
        let Some(metric) = name.map_or(Some(Metric::Utilization), metric) else { continue };
        has_unnamed |= name.is_none();
        let origin = scrapes.origin(&labels)?;
        for point in series["values"].as_array().into_iter().flatten().chain(series.get("value")) {
            let time = crate::parse_time(point[0].to_string().trim_matches('"'), &options.zone)?;
            if time > after {
                scrapes.add(&origin, metric, time, point[1].to_string().trim_matches('"'));
            }
        }
    }
    if has_unnamed {
        report.note("series with no name are read as utilization in percent");
    }
    Ok(())
}

pub(crate) fn read(answer: &Value, options: &Options, report: &mut Report) -> Result<(), Fault> {
    let mut scrapes = Scrapes::new(options);
    add(answer, Instant::EPOCH, &mut scrapes, options, report)
        .map_err(|invalid| Fault { line: 0, invalid })?;
    scrapes.finish(report)
}

impl Backfill {
    /// A range selector gives the points as they were scraped, where a range query would repeat
    /// the last one through a gap. `None` if the answer is too large.
    fn ask(&self, agent: &ureq::Agent, span: Span) -> Result<Option<Value>, Invalid> {
        let names = METRICS.map(|(name, _)| name).join("|");
        let query = format!(
            "{{__name__=~\"{names}\",{}}}[{}ms]",
            self.matchers.trim_matches(['{', '}']),
            span.length()
        );
        let mut request = agent.get(format!("{}/api/v1/query", self.url.trim_end_matches('/')));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let remedy = "check the address, and any token in PROMETHEUS_TOKEN";
        let failed = |error| Invalid::new(format!("Prometheus does not answer ({error})"), remedy);
        let mut response =
            request.query("query", query).query("time", span.end.to_string()).call().map_err(failed)?;
        let body = match response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec() {
            Err(ureq::Error::BodyExceedsLimit(_)) => return Ok(None),
            other => other.map_err(failed)?,
        };
        let answer: Option<Value> =
            serde_json::from_slice(&body).ok().filter(|it: &Value| it.get("status").is_some());
        let answer = answer.ok_or_else(|| {
            Invalid::new(format!("the answer is {}, and not from a Prometheus", response.status()), remedy)
        })?;
        Ok(Some(answer)
            .filter(|it| !it["error"].as_str().is_some_and(|error| error.contains("too many samples"))))
    }

    pub(crate) fn read(&self, options: &Options, report: &mut Report) -> Result<(), Fault> {
        let is_local = self
            .url
            .parse::<ureq::http::Uri>()
            .is_ok_and(|it| matches!(it.host(), Some("localhost" | "127.0.0.1" | "[::1]")));
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(PATIENCE));
        let agent: ureq::Agent =
            config.proxy(ureq::Proxy::try_from_env().filter(|_| !is_local)).build().into();
        let (mut scrapes, whole) = (Scrapes::new(options), |invalid| Fault { line: 0, invalid });
        let (mut done, end, mut stride) = (self.span.start + -MARGIN, self.span.end + MARGIN, 10 * MINUTE);
        report.within = self.span;
        while done < end && !report.is_stopped() {
            let span = Span::new(done, end.min(done + stride));
            match self.ask(&agent, span).map_err(whole)? {
                Some(answer) => add(&answer, done, &mut scrapes, options, report).map_err(whole)?,
                None if stride < MINUTE => {
                    return Err(Fault::new(
                        0,
                        "Prometheus has too many series to give at once",
                        "take a part at a time, with --match",
                    ));
                }
                None => {
                    stride /= 4;
                    continue;
                }
            }
            stride = if scrapes.waiting_count > POINTS_WANTED {
                (stride / 2).max(MINUTE / 4)
            } else {
                (stride * 2).min(12 * HOUR)
            };
            scrapes.flush(false, report).map_err(whole)?;
            done = span.end;
            options.progress.store((done - self.span.start).max(0).cast_unsigned(), Ordering::Relaxed);
        }
        scrapes.finish(report)
    }
}
