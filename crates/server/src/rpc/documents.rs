//! Statements with their days and outages, and as files.

use gpuledger_api::fields::{missing, parsed, stamp};
use gpuledger_api::{usage_message, v1};
use gpuledger_core::reconcile::audit::printed;
use gpuledger_core::reconcile::{Granularity, Outage, UsageScope};
use gpuledger_core::{Period, Span};
use gpuledger_ledger::Ledger;
use gpuledger_render::Fonts;

use crate::access::Caller;
use crate::failure::{Answer, Failure};
use crate::paging::{Paging, snapshot};
use crate::reports::{at_close, contract, find_statement, visible_contracts};

const PAGE_SIZES: (usize, usize) = (100, 1000);
const DAYS_MAX: usize = 32;
const PLACES_MAX: usize = 100;

/// Whose statements they are, and what they are set in.
#[derive(Default)]
pub struct Letterhead {
    pub provider: String,
    pub fonts: Fonts,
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

pub(crate) fn document(
    ledger: &Ledger,
    letterhead: &Letterhead,
    request: v1::GetStatementDocumentRequest,
) -> Answer<v1::StatementDocument> {
    let asked = request.statement.as_ref().ok_or_else(|| missing("statement"))?;
    let present = snapshot(ledger, asked.as_of)?;
    let mut statement = find_statement(&present, asked)?;
    let basis = at_close(ledger, &statement)?.unwrap_or(present);
    let (contract, period): (_, Period) =
        (contract(&basis, &statement.contract)?, parsed("period", &statement.period)?);
    let (reconciler, month) = (basis.reconciler(), contract.period_span(period));
    let so_far = Span::new(month.start, month.end.min(basis.time).max(month.start));
    let days = reconciler
        .usage(UsageScope::Contract(contract), &Granularity::Day.buckets(so_far, &contract.zone, DAYS_MAX))?;
    let mut audience = v1::Audience::Provider;
    if request.audience() == v1::Audience::Customer {
        audience = v1::Audience::Customer;
        statement.hide_costs();
    }
    let mut periods = Vec::new();
    for name in [&statement.period].into_iter().chain(statement.corrections.iter().map(|it| &it.period)) {
        let span = contract.period_span(parsed("period", name)?);
        periods.push(v1::PeriodSpan {
            period: name.clone(),
            start_time: stamp(span.start),
            end_time: stamp(span.end),
        });
    }
    Ok(v1::StatementDocument {
        periods,
        unused_hours: reconciler
            .unused_hours(contract, period)?
            .into_iter()
            .map(|(id, hours)| (id, printed(&hours)))
            .collect(),
        statement: Some(statement),
        provider: letterhead.provider.clone(),
        audience: audience.into(),
        days: days.iter().map(|day| usage_message(day, true)).collect(),
        outages: reconciler.felt_outages(contract, period)?.into_iter().map(outage_message).collect(),
    })
}

pub(crate) fn export(
    ledger: &Ledger,
    letterhead: &Letterhead,
    request: v1::ExportStatementRequest,
) -> Answer<v1::ExportStatementResponse> {
    let format = Some(request.format())
        .filter(|it| *it != v1::ExportFormat::Unspecified)
        .ok_or_else(|| missing("format"))?;
    let asked = v1::GetStatementDocumentRequest { statement: request.statement, audience: request.audience };
    let file = gpuledger_render::export(&[document(ledger, letterhead, asked)?], format, &letterhead.fonts);
    let file = file.map_err(|error| Failure::Internal(error.to_string()))?;
    file.warnings.iter().for_each(|warning| tracing::warn!(file = file.file_name, "{warning}"));
    Ok(file)
}

pub(crate) fn contracts(
    ledger: &Ledger,
    caller: &Caller,
    mut request: v1::ListContractsRequest,
) -> Answer<v1::ListContractsResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, None)
        .open(ledger, &request, PAGE_SIZES)?;
    let (snapshot, reconciler) = (&page.snapshot, page.snapshot.reconciler());

    let wanted = visible_contracts(snapshot, caller, &request.contract)?
        .into_iter()
        .filter(|it| Some(it.id.as_str()) > page.cursor.as_deref());
    let summaries = wanted.map(|contract| {
        let closed = snapshot.book.closed(&contract.id).map(|it| v1::StatementSummary {
            period: it.period.to_string(),
            number: Some(it.number),
            due: Some(it.currency.print(it.issued.money.due())),
        });
        let first =
            snapshot.book.closed(&contract.id).last().map_or(contract.first_period(), |it| it.period.next());
        let drafts = (first.through(contract.period_at(snapshot.time)))
            .filter(|period| {
                let carries =
                    || reconciler.statements(contract, *period, *period).is_ok_and(|it| !it.is_empty());
                contract.bills(*period) || (reconciler.carrier(contract, first) == Some(*period) && carries())
            })
            .map(|period| v1::StatementSummary { period: period.to_string(), ..Default::default() });
        Ok(v1::ContractSummary {
            contract: contract.id.to_string(),
            customer: contract.customer.clone(),
            currency_code: contract.currency.to_string(),
            time_zone: contract.zone.to_string(),
            statements: closed.chain(drafts).collect(),
        })
    });
    let (contracts, next_page_token) = page.fill(summaries, |it| it.contract.clone())?;
    Ok(v1::ListContractsResponse { contracts, next_page_token })
}
