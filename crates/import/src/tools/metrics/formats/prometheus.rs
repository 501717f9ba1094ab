//! The answers of Prometheus's query API.

use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{Instant, Invalid, Span, quote};
use serde_json::Value;

use super::scrapes::{Scrapes, name_of};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};
use crate::tools::metrics::labels::Labels;
use crate::tools::metrics::stream::number;
use crate::values::parse_time;

/// Whether `value` is one series of a result.
pub(crate) fn is_series(value: &Value) -> bool {
    value["metric"].is_object() && (value["values"].is_array() || value["value"].is_array())
}

/// Why the answer may lack points, if it says that it does.
pub(super) fn incompleteness(answer: &Value) -> Option<String> {
    let warning = answer["warnings"].get(0).map(|warning| quote(warning.as_str().unwrap_or_default()));
    warning.or((answer["isPartial"] == true).then(|| "it is marked as partial".to_owned()))
}

/// Adds the points that are after `after`, and returns the time that they span.
pub(super) fn add_answer(
    answer: &Value,
    after: Instant,
    scrapes: &mut Scrapes,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<Option<Span>, Invalid> {
    // A script may have saved only the data, or only the result.
    let results = [&answer["data"]["result"], &answer["result"], answer];
    let Some(all) = results.into_iter().find_map(Value::as_array).filter(|_| answer["status"] != "error")
    else {
        let problem =
            format!("Prometheus gave no result: {}", quote(answer["error"].as_str().unwrap_or_default()));
        return Err(Invalid::new(problem, "correct the query"));
    };

    let mut has_unnamed = false;
    let mut extent: Option<Span> = None;
    for series in all {
        let members = series["metric"].as_object().into_iter().flatten();
        let labels: Labels =
            members.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
        let source = scrapes.source(&labels)?;
        has_unnamed |= name_of(&labels).is_none();
        for point in series["values"].as_array().into_iter().flatten().chain(series.get("value")) {
            let time = parse_time(point[0].to_string().trim_matches('"'), &options.zone)?;
            if time <= after {
                continue;
            }
            let moment = Span::moment_before(time);
            extent = Some(extent.map_or(moment, |extent| extent.hull(moment)));
            match &source {
                Some(source) => {
                    scrapes.add(source, time, number(point[1].to_string().trim_matches('"')), diagnostics)
                }
                None => scrapes.pass_over(name_of(&labels).unwrap_or_default(), Some(time), diagnostics),
            }
        }
    }
    if has_unnamed {
        diagnostics.note("series with no name are read as utilization in percent");
    }
    Ok(extent)
}

pub(crate) fn read_prometheus(
    answer: &Value,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let mut scrapes = Scrapes::new(options, diagnostics);
    let extent = add_answer(answer, Instant::EPOCH, &mut scrapes, options, diagnostics)
        .map_err(|invalid| Diagnostic { line: 0, invalid })?;
    if let Some(why) = incompleteness(answer)
        && let Some(span) = extent
    {
        let message = format!("An answer of Prometheus may be incomplete: {why}. Ask for it again.");
        let key = format!("{}.{}", span.start.millis(), span.end.millis());
        diagnostics.caveat(Caveat::new(CaveatKind::LeftOut, "partial_answer", &key, span, message));
    }
    scrapes.finish(diagnostics)
}
