//! The utilization report.

use gpuledger_api::fields::{optional, optional_decimal};
use gpuledger_api::{method_message, v1};
use gpuledger_core::reconcile::utilization::Filter;
use gpuledger_core::{GpuId, Invalid, Millis, Span, TelemetryError};
use gpuledger_ledger::Ledger;
use gpuledger_report::{Question, StressAxes};
use rust_decimal::Decimal;

use crate::access::Caller;
use crate::failure::Answer;
use crate::paging::{as_of, snapshot};
use crate::reports::{months, optional_contract, visible_contracts};

const MONTHS_MAX: usize = 120;
const AXIS_LENGTH_MAX: usize = 10;

fn axis(field: &str, percents: Vec<String>, max: i64) -> Result<Vec<Decimal>, Invalid> {
    let percents = percents
        .into_iter()
        .take(AXIS_LENGTH_MAX + 1)
        .filter_map(|it| optional_decimal(field, Some(it)).transpose());
    let percents: Vec<Decimal> = percents.collect::<Result<_, _>>()?;
    if percents.len() > AXIS_LENGTH_MAX
        || percents.iter().any(|it| !(Decimal::ZERO..=max.into()).contains(it))
    {
        return Err(Invalid::new(
            "it is out of range",
            format!("give up to {AXIS_LENGTH_MAX} percentages from 0 to {max}"),
        )
        .at(field));
    }
    if percents.iter().any(|it| !it.is_zero() && *it <= Decimal::ONE) {
        return Err(Invalid::new("1% or less is too low to be meant", "write it in percent, as 45").at(field));
    }
    Ok(percents)
}

pub(crate) fn report(
    ledger: &Ledger,
    caller: &Caller,
    request: v1::GetReportRequest,
) -> Answer<v1::GetReportResponse> {
    let (snapshot, (first, last)) =
        (snapshot(ledger, request.as_of)?, months(&request.first_period, &request.last_period)?);
    if first.through(last).count() > MONTHS_MAX {
        return Err(Invalid::new(format!("a report is of at most {MONTHS_MAX} months"), "give fewer")
            .at("last_period")
            .into());
    }
    let (book, contract) = (&snapshot.book, optional_contract(&snapshot, &request.contract)?);
    let model = optional("model", &request.model)?.map(|model| book.resolve_model(&model, None));
    let question = Question {
        first,
        last,
        zone: optional("time_zone", &request.time_zone)?
            .or(contract.map(|it| it.zone.clone()))
            .unwrap_or_default(),
        filter: Filter {
            model,
            site: Some(request.site).filter(|site| !site.is_empty()),
            contract,
            hides_fleet: false,
        },
        stress: StressAxes {
            utilizations: axis("stress_utilizations", request.stress_utilizations, 100)?,
            rates: axis("stress_rates", request.stress_rates, 10_000)?,
            power_prices: axis("stress_power_prices", request.stress_power_prices, 10_000)?,
        },
        buyers: request
            .buyers_only
            .then(|| visible_contracts(&snapshot, caller, &request.contract))
            .transpose()?,
    };
    let coarse_time = &|gpu: &GpuId, span: Span, length: Millis| {
        let mut time = 0;
        snapshot.samples(gpu, span, |samples| {
            let coarse = samples.iter().filter(|it| it.span.length() > length);
            time += coarse.map(|it| it.span.clip(span).length()).sum::<Millis>();
            Ok::<(), TelemetryError>(())
        })?;
        Ok(time)
    };
    let books =
        gpuledger_report::Ledger { book, reconciler: snapshot.reconciler(), now: snapshot.time, coarse_time };
    let report = gpuledger_report::report(&books, &question)?;
    Ok(v1::GetReportResponse {
        report: Some(v1::Report { method: method_message(snapshot.position), ..report }),
        as_of: as_of(&snapshot),
    })
}
