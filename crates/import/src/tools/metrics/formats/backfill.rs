//! Fetches a range of metrics from a Prometheus, a stretch at a time.

use std::sync::atomic::Ordering;
use std::time::Duration;

use gpuledger_core::{HOUR, Invalid, MINUTE, Millis, Span, quote};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{StatusCode, Url};
use serde_json::Value;

use super::http::{self, NoAnswer};
use super::prometheus::{add_answer, incompleteness};
use super::scrapes::Scrapes;
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};

/// The range is widened by this much, so that a scrape just outside it can cover its edge.
const MARGIN: Millis = 5 * MINUTE;
const ANSWER_BYTES_MAX: u64 = 128 << 20;
/// The stretch that is asked for at once grows or shrinks, to keep an answer near this.
const POINTS_WANTED: usize = 400_000;
/// The pause doubles after each try, so five take about 8 s.
const TRIES_MAX: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// How Prometheus, VictoriaMetrics, Mimir and Thanos say that a query asks for too much.
const TOO_MUCH: [&str; 4] =
    ["too many samples", "cannot select more than", "exceeded the maximum", "exceeded samples limit"];
const REMEDY: &str =
    "check the address, any token in PROMETHEUS_TOKEN, and --prometheus-ca or --prometheus-header";

/// An import of past metrics from a Prometheus.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Backfill {
    pub url: String,
    pub span: Span,
    /// Label matchers, such as `cluster="a"`. May be empty.
    pub matchers: String,
    pub token: Option<String>,
    /// Names and values, sent with every request.
    pub headers: Vec<(String, String)>,
    /// The authorities to trust in place of the public ones, as PEM.
    pub authority: Option<Vec<u8>>,
}

enum Reply {
    Whole(Value),
    TooLarge,
    /// A failure that may not recur if the request is tried again.
    Transient(Invalid),
}

fn no_answer(reason: &str) -> Invalid {
    Invalid::new(format!("Prometheus does not answer ({reason})"), REMEDY)
}

impl Backfill {
    /// A range selector gives the points as they were scraped, where a range query would repeat
    /// the last one through a gap.
    fn request(&self, client: &Client, names: &str, span: Span) -> Result<RequestBuilder, Invalid> {
        let query = format!(
            "{{__name__=~\"{names}\",{}}}[{}ms]",
            self.matchers.trim_matches(['{', '}']),
            span.length()
        );
        let address = format!("{}/api/v1/query", self.url.trim_end_matches('/'));
        let url = Url::parse_with_params(&address, [("query", query), ("time", span.end.to_string())]);
        let mut request = client.get(url.map_err(|error| no_answer(&error.to_string()))?);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        Ok(request)
    }

    fn ask_once(&self, client: &Client, names: &str, span: Span) -> Result<Reply, Invalid> {
        let request = self.request(client, names, span)?;
        let (status, body) = match http::fetch(request, ANSWER_BYTES_MAX) {
            Ok((status, Some(body))) => (status, body),
            Ok((_, None)) => return Ok(Reply::TooLarge),
            Err(NoAnswer { reason, is_transient: true }) => return Ok(Reply::Transient(no_answer(&reason))),
            Err(NoAnswer { reason, is_transient: false }) => return Err(no_answer(&reason)),
        };

        let answer =
            serde_json::from_slice::<Value>(&body).ok().filter(|answer| answer.get("status").is_some());
        let error = answer.as_ref().and_then(|answer| answer["error"].as_str()).unwrap_or_default();
        if TOO_MUCH.iter().any(|words| error.contains(words)) {
            return Ok(Reply::TooLarge);
        }
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            let problem = format!("Prometheus answers {status} {}", quote(error));
            return Ok(Reply::Transient(Invalid::new(problem, "run it again once that is mended")));
        }
        let answer = answer.ok_or_else(|| {
            Invalid::new(format!("the answer is {status}, and not from a Prometheus"), REMEDY)
        })?;
        Ok(match incompleteness(&answer) {
            Some(why) => Reply::Transient(Invalid::new(
                format!("Prometheus gives only a partial answer ({why}), so nothing was stored"),
                "run it again once all of its stores are up",
            )),
            None => Reply::Whole(answer),
        })
    }

    /// Asks for the points in `span`, and retries transient failures. `None` if the answer is too large.
    fn ask(&self, client: &Client, names: &str, span: Span) -> Result<Option<Value>, Invalid> {
        let mut tries = 1;
        loop {
            match self.ask_once(client, names, span)? {
                Reply::Whole(answer) => return Ok(Some(answer)),
                Reply::TooLarge => return Ok(None),
                Reply::Transient(invalid) if tries == TRIES_MAX => return Err(invalid),
                Reply::Transient(_) => std::thread::sleep(FIRST_PAUSE * (1 << (tries - 1))),
            }
            tries += 1;
        }
    }

    pub(crate) fn read(&self, options: &Options, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
        let without_line = |invalid| Diagnostic { line: 0, invalid };
        let client = http::client(&self.url, self.authority.as_deref()).map_err(without_line)?;
        let names = options.metrics.name_pattern();
        let mut scrapes = Scrapes::new(options, diagnostics);
        diagnostics.within = self.span;

        let mut done = self.span.start + -MARGIN;
        let end = self.span.end + MARGIN;
        let mut stride = 10 * MINUTE;
        while done < end && !diagnostics.is_stopped() {
            let span = Span::new(done, end.min(done + stride));
            match self.ask(&client, &names, span).map_err(without_line)? {
                Some(answer) => {
                    add_answer(&answer, done, &mut scrapes, options, diagnostics).map_err(without_line)?;
                }
                None if stride < MINUTE => {
                    let problem = "Prometheus has too many series to give at once";
                    return Err(Diagnostic::new(0, problem, "take a part at a time, with --match"));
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
            scrapes.flush(false, diagnostics).map_err(without_line)?;
            done = span.end;
            options.progress.store((done - self.span.start).max(0).cast_unsigned(), Ordering::Relaxed);
        }
        scrapes.finish(diagnostics)
    }
}
