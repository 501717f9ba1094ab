//! The utilization report.

use gpuledger_api::fields::{optional, optional_decimal};
use gpuledger_api::method_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::reconcile::utilization::Filter;
use gpuledger_core::{GpuId, Invalid, Millis, Span, TelemetryError};
use gpuledger_ledger::{Ledger, Snapshot};
use gpuledger_report::{Question, StressAxes};
use rust_decimal::Decimal;

use crate::access::{Caller, READERS, check_contract, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{as_of, months, optional_contract, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

const MONTHS_MAX: usize = 120;
const AXIS_LENGTH_MAX: usize = 10;

impl Rpc for v1::GetReportRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        self.buyers_only |= caller.contracts().is_some();
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::GetReportRequest {
    type Response = v1::GetReportResponse;

    fn handle(self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let snapshot = snapshot(ledger, self.as_of)?;
        let (first, last) = months(&self.first_period, &self.last_period)?;
        if first.through(last).count() > MONTHS_MAX {
            return Err(Invalid::new(format!("a report is of at most {MONTHS_MAX} months"), "give fewer")
                .at("last_period")
                .into());
        }

        let book = &snapshot.book;
        let contract = optional_contract(&snapshot, &self.contract)?;
        let model = optional("model", &self.model)?.map(|model| book.resolve_model(&model, None));
        let zone = optional("time_zone", &self.time_zone)?
            .or(contract.map(|contract| contract.zone.clone()))
            .unwrap_or_default();
        let site = Some(self.site).filter(|site| !site.is_empty());
        let currency = optional("currency_code", &self.currency_code)?;
        let filter = Filter { model, site, contract, hides_fleet: false, currency };
        let stress = StressAxes {
            utilizations: axis("stress_utilizations", self.stress_utilizations, 100)?,
            rates: axis("stress_rates", self.stress_rates, 10_000)?,
            power_prices: axis("stress_power_prices", self.stress_power_prices, 10_000)?,
        };
        let buyers =
            if self.buyers_only { Some(visible_contracts(&snapshot, caller, &self.contract)?) } else { None };
        let question = Question { first, last, zone, filter, stress, buyers };

        let source = gpuledger_report::Ledger {
            book,
            reconciler: snapshot.reconciler(),
            now: snapshot.time,
            coarse_time: &|gpu, span, length| coarse_time(&snapshot, gpu, span, length),
        };
        let report = gpuledger_report::report(&source, &question)?;
        Ok(v1::GetReportResponse {
            report: Some(v1::Report { method: method_message(snapshot.position), ..report }),
            as_of: as_of(&snapshot),
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// How much of `span` is covered by samples of `gpu` that are longer than `length`.
fn coarse_time(
    snapshot: &Snapshot,
    gpu: &GpuId,
    span: Span,
    length: Millis,
) -> Result<Millis, TelemetryError> {
    let mut time = 0;
    snapshot.samples(gpu, span, |samples| {
        let coarse = samples.iter().filter(|sample| sample.span.length() > length);
        time += coarse.map(|sample| sample.span.clip(span).length()).sum::<Millis>();
        Ok::<(), TelemetryError>(())
    })?;
    Ok(time)
}

/// Reads the percentages along one axis of the stress test.
fn axis(field: &str, texts: Vec<String>, max: i64) -> Result<Vec<Decimal>, Invalid> {
    let mut percents = Vec::new();
    for text in texts.into_iter().take(AXIS_LENGTH_MAX + 1) {
        if let Some(percent) = optional_decimal(field, Some(text))? {
            percents.push(percent);
        }
    }

    let range = Decimal::ZERO..=max.into();
    if percents.len() > AXIS_LENGTH_MAX || percents.iter().any(|percent| !range.contains(percent)) {
        let remedy = format!("give up to {AXIS_LENGTH_MAX} percentages from 0 to {max}");
        return Err(Invalid::new("it is out of range", remedy).at(field));
    }
    if percents.iter().any(|percent| !percent.is_zero() && *percent <= Decimal::ONE) {
        return Err(Invalid::new("1% or less is too low to be meant", "write it in percent, as 45").at(field));
    }
    Ok(percents)
}
