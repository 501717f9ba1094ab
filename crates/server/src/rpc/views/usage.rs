//! Hours by the clock hour or the day.

use gpuledger_api::fields::{instant, missing, optional, parsed};
use gpuledger_api::usage_message;
use gpuledger_api::v1::list_usage_request::Scope;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Contract, Target};
use gpuledger_core::reconcile::UsageScope;
use gpuledger_core::{Instant, Invalid, Period, Span, Zone};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, READERS, check_contract};
use crate::failure::{Answer, Failure};
use crate::lookup::{PageSizes, Paging, as_of, contract};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 1000, max: 10_000 };

impl Rpc for v1::ListUsageRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        match &self.scope {
            Some(Scope::Contract(contract)) => check_contract(contract, caller),
            _ if caller.contracts().is_none() => Ok(()),
            _ => Err(Failure::Denied(
                "a customer may not list usage by node or GPU; name a contract".to_owned(),
            )),
        }
    }
}

impl Unary for v1::ListUsageRequest {
    type Response = v1::ListUsageResponse;

    fn handle(mut self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let page = Paging::take(&mut self.page_size, &mut self.page_token, self.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let snapshot = &page.snapshot;
        let target;
        let scope = match self.scope.as_ref().ok_or_else(|| missing("scope"))? {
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
        let zone: Zone = optional("time_zone", &self.time_zone)?
            .or(contract.map(|contract| contract.zone.clone()))
            .unwrap_or_default();

        // The cursor is the end of the last bucket of the page before.
        let from = Instant::from_millis(page.number()?.unwrap_or(0))?;
        let span = asked_span(&self, contract, &zone)?.clip(Span::new(from, snapshot.time));
        let buckets =
            v1::Granularity::read("granularity", self.granularity)?.buckets(span, &zone, page.size + 1);
        let (buckets, next_page_token) =
            page.fill(buckets.into_iter().map(Ok), |bucket| bucket.end.millis().to_string())?;
        let usage = reconciler
            .usage(scope, &buckets)?
            .iter()
            .map(|usage| usage_message(usage, contract.is_some()))
            .collect();
        Ok(v1::ListUsageResponse {
            usage,
            next_page_token,
            as_of: as_of(snapshot),
            time_zone: zone.to_string(),
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// The span that the request names, by a period or by two times.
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
            span.check_order()?;
            Ok(span)
        }
    }
}
