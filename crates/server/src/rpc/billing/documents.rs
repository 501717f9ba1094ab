//! Statements with their days and outages, and as files.

use std::collections::BTreeSet;

use gpuledger_api::fields::{missing, parsed, stamp};
use gpuledger_api::usage_message;
use gpuledger_api::v1::ExportFormat::{Focus, Html, Pdf, Text, Xlsx};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::audit::printed;
use gpuledger_core::reconcile::{Granularity, Outage, UsageScope};
use gpuledger_core::{Invalid, Period, Span};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, READERS};
use crate::failure::{Answer, Failure};
use crate::lookup::{at_close, contract, later_corrections, snapshot, statement_as_asked};
use crate::rpc::call::{Call, Rpc, Shared, Unary};

const DAYS_MAX: usize = 32;
const PLACES_MAX: usize = 100;
const LABEL_KEYS_MAX: usize = 100;

impl Rpc for v1::GetStatementDocumentRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        if caller.contracts().is_some() {
            self.audience = v1::Audience::Customer.into();
        }
        self.statement.as_mut().map_or(Ok(()), |statement| statement.admit(ledger, caller))
    }
}

impl Unary for v1::GetStatementDocumentRequest {
    type Response = v1::GetStatementDocumentResponse;

    fn handle(self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        Ok(v1::GetStatementDocumentResponse { document: Some(document(ledger, shared, self)?) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::ExportStatementRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        if caller.contracts().is_some() {
            self.audience = v1::Audience::Customer.into();
        }
        self.statement.as_mut().map_or(Ok(()), |statement| statement.admit(ledger, caller))
    }
}

impl Unary for v1::ExportStatementRequest {
    type Response = v1::ExportStatementResponse;

    fn handle(self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        let format = self.format();
        if format == v1::ExportFormat::Unspecified {
            return Err(missing("format").into());
        }

        let mut statement = self.statement.ok_or_else(|| missing("statement"))?;
        statement.with_incidents |= matches!(format, Text | Html | Pdf | Xlsx);
        if statement.forecast && format == Focus {
            return Err(Invalid::new("FOCUS has no place for a forecast", "choose another format")
                .at("format")
                .into());
        }
        let asked = v1::GetStatementDocumentRequest {
            statement: Some(statement),
            audience: self.audience,
            ..Default::default()
        };
        let document = document(ledger, shared, asked)?;
        let file = gpuledger_render::export(&[document], format, &shared.letterhead.fonts)
            .map_err(|error| Failure::Internal(error.to_string()))?;
        for warning in &file.warnings {
            tracing::warn!(file = file.file_name, "{warning}");
        }
        Ok(file)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

fn outage_message(outage: Outage) -> v1::Outage {
    v1::Outage {
        incident: outage.incident.to_string(),
        cause: outage.cause.to_string(),
        start_time: stamp(outage.span.start),
        end_time: stamp(outage.span.end),
        places: outage.places.into_iter().take(PLACES_MAX).collect(),
        gpu_count: outage.gpus.len() as i64,
        hours: printed(&outage.time.hours()),
    }
}

/// The spans of the statement's own period, and of each period that it corrects.
fn period_spans(statement: &v1::Statement, contract: &Contract) -> Answer<Vec<v1::PeriodSpan>> {
    let shares = statement.breakdown.iter().flat_map(|part| &part.lines).map(|share| &share.id);
    let ids = statement.lines.iter().map(|line| &line.id).chain(shares);
    let corrected: BTreeSet<&str> = ids.filter_map(|id| id.strip_prefix("correction/")).collect();
    let others = corrected.into_iter().filter(|period| *period != statement.period);
    let mut spans = Vec::new();
    for name in [statement.period.as_str()].into_iter().chain(others) {
        let span = contract.period_span(parsed("period", name)?);
        spans.push(v1::PeriodSpan {
            period: name.to_owned(),
            start_time: stamp(span.start),
            end_time: stamp(span.end),
        });
    }
    Ok(spans)
}

/// A statement with all that is needed to print it. A closed one's days and outages are as they were known
/// when it closed.
fn document(
    ledger: &Ledger,
    shared: &Shared,
    request: v1::GetStatementDocumentRequest,
) -> Answer<v1::StatementDocument> {
    let asked = request.statement.as_ref().ok_or_else(|| missing("statement"))?;
    let present = snapshot(ledger, asked.as_of)?;
    let mut statement = statement_as_asked(ledger, &present, asked)?;
    let later =
        if request.with_later_corrections { later_corrections(&present, &statement)? } else { Vec::new() };
    let basis = at_close(ledger, &statement)?.unwrap_or(present);
    let contract = contract(&basis, &statement.contract)?;
    let period: Period = parsed("period", &statement.period)?;

    let mut document = v1::StatementDocument {
        periods: period_spans(&statement, contract)?,
        provider: shared.letterhead.provider_or(statement.provider()),
        public_url: shared.public_url.clone(),
        later_corrections: later,
        audience: v1::Audience::Provider.into(),
        ..Default::default()
    };
    if request.audience() == v1::Audience::Customer {
        document.set_audience(v1::Audience::Customer);
        statement.hide_costs();
    }

    let is_of_all_use = !statement.corrections_only && statement.part.is_none() && !asked.forecast;
    if is_of_all_use {
        let reconciler = basis.reconciler();
        let month = contract.period_span(period);
        let so_far = Span::new(month.start, month.end.min(basis.time).max(month.start));
        let day_spans = Granularity::Day.buckets(so_far, &contract.zone, DAYS_MAX);
        let days = reconciler.usage(UsageScope::Contract(contract), &day_spans)?;
        document.days = days.iter().map(|day| usage_message(day, true)).collect();
        document.outages =
            reconciler.felt_outages(contract, period)?.into_iter().map(outage_message).collect();
        let unused_hours = reconciler.unused_hours(contract, period)?;
        document.unused_hours = unused_hours.into_iter().map(|(id, hours)| (id, printed(&hours))).collect();
        if request.with_spending {
            let charges = reconciler.gross_by_bucket(contract, period, &day_spans)?;
            document.daily_charges =
                charges.into_iter().map(|gross| contract.currency.print(gross)).collect();
            document.label_keys =
                reconciler.label_keys(contract, period).into_iter().take(LABEL_KEYS_MAX).collect();
        }
    }
    Ok(v1::StatementDocument { statement: Some(statement), ..document })
}
