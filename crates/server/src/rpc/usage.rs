//! Hours by the clock hour or the day.

use gpuledger_api::fields::{instant, missing, optional, parsed};
use gpuledger_api::v1::list_usage_request::Scope;
use gpuledger_api::{usage_message, v1};
use gpuledger_core::facts::{Contract, Target};
use gpuledger_core::reconcile::UsageScope;
use gpuledger_core::{Instant, Invalid, Period, Span, Zone};
use gpuledger_ledger::Ledger;

use crate::failure::{Answer, Failure};
use crate::paging::{Paging, as_of};
use crate::reports::contract;

const PAGE_SIZES: (usize, usize) = (1000, 10_000);

pub(crate) fn list(ledger: &Ledger, mut request: v1::ListUsageRequest) -> Answer<v1::ListUsageResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, request.as_of)
        .open(ledger, &request, PAGE_SIZES)?;
    let snapshot = &page.snapshot;
    let target;
    let scope = match request.scope.as_ref().ok_or_else(|| missing("scope"))? {
        Scope::Contract(id) => UsageScope::Contract(contract(snapshot, id)?),
        Scope::Node(node) => {
            target = Target::Node(parsed("node", node)?);
            UsageScope::Hardware(&target)
        }
        Scope::Gpu(gpu) => {
            target = Target::Gpu(parsed("gpu", gpu)?);
            UsageScope::Hardware(&target)
        }
    };
    let reconciler = snapshot.reconciler();
    let contract = match scope {
        UsageScope::Contract(contract) => Some(contract),
        UsageScope::Hardware(target) if reconciler.knows(target)? => None,
        UsageScope::Hardware(target) => {
            return Err(Failure::NotFound(format!(
                "there is no {target}; check the name, or add it to the inventory"
            )));
        }
    };
    let zone: Zone =
        optional("time_zone", &request.time_zone)?.or(contract.map(|it| it.zone.clone())).unwrap_or_default();
    let from = Instant::from_millis(page.number()?.unwrap_or(0))?;
    let span = asked_span(&request, contract, &zone)?.clip(Span::new(from, snapshot.time));
    let buckets =
        v1::Granularity::read("granularity", request.granularity)?.buckets(span, &zone, page.size + 1);
    let (buckets, next_page_token) =
        page.fill(buckets.into_iter().map(Ok), |it| it.end.millis().to_string())?;
    let usage =
        reconciler.usage(scope, &buckets)?.iter().map(|it| usage_message(it, contract.is_some())).collect();
    Ok(v1::ListUsageResponse { usage, next_page_token, as_of: as_of(snapshot), time_zone: zone.to_string() })
}

fn asked_span(
    request: &v1::ListUsageRequest,
    contract: Option<&Contract>,
    zone: &Zone,
) -> Result<Span, Invalid> {
    match optional::<Period>("period", &request.period)? {
        Some(_) if request.start_time.or(request.end_time).is_some() => {
            Err(Invalid::new("there are times too", "give either the period or the times").at("period"))
        }
        Some(period) => {
            Ok(contract.map_or_else(|| period.span(zone), |contract| contract.period_span(period)))
        }
        None => {
            let span =
                Span::new(instant("start_time", request.start_time)?, instant("end_time", request.end_time)?);
            span.check_order().map(|()| span)
        }
    }
}
