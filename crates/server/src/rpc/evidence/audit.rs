//! The audit of a period, and acknowledgements of what it finds.

use gpuledger_api::clock;
use gpuledger_api::fields::{missing, parsed};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::{Period, quote};
use gpuledger_ledger::{AdminRecord, Ledger};
use prost::Message;

use crate::access::{Caller, OPERATORS, STAFF, set_actor};
use crate::audit::{attach_acknowledgement, whole_audit};
use crate::failure::{Answer, Failure};
use crate::labels::check_remark;
use crate::lookup::{PAGE_BYTES_MAX, PageSizes, Paging, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };

impl Rpc for v1::GetAuditRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetAuditRequest {
    type Response = v1::GetAuditResponse;

    fn handle(mut self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        let page = Paging::take(&mut self.page_size, &mut self.page_token, self.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let audit = shared.audits.take(&page, || whole_audit(ledger, &page.snapshot, &self))?;
        let (findings, next_page_token) =
            page.part_of(&audit.findings, PAGE_BYTES_MAX, Message::encoded_len)?;
        let response = v1::GetAuditResponse {
            period: audit.period.clone(),
            thresholds: audit.thresholds.clone(),
            findings: findings.to_vec(),
            // Only the first page has the gaps and the groups.
            gaps: if page.cursor.is_none() { audit.gaps.clone() } else { Vec::new() },
            groups: if page.cursor.is_none() { audit.groups.clone() } else { Vec::new() },
            next_page_token,
            as_of: audit.as_of,
            time_zone: audit.time_zone.clone(),
        };
        shared.audits.keep(&page, audit, &response.next_page_token);
        Ok(response)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::AcknowledgeFindingRequest {
    const ROLES: &[Role] = OPERATORS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::AcknowledgeFindingRequest {
    type Response = v1::AcknowledgeFindingResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let v1::AcknowledgeFindingRequest { finding_id, note, audit, actor } = self;
        check_remark("note", &note)?;
        if note.trim().is_empty() {
            return Err(missing("note").into());
        }

        // A finding's id begins with its period.
        let period: Period = parsed("finding_id", finding_id.split('/').next().unwrap_or_default())?;
        let audit = v1::GetAuditRequest { period: period.to_string(), ..audit.unwrap_or_default() };
        let findings = whole_audit(ledger, &snapshot(ledger, audit.as_of)?, &audit)?.findings;
        let Some(mut finding) = findings.into_iter().find(|finding| finding.id == finding_id) else {
            return Err(Failure::NotFound(format!(
                "the audit of {period} has no finding {}; check the id, and give the options of the audit that showed it",
                quote(&finding_id)
            )));
        };

        // The finding's size is recorded, so that a later audit can tell whether it has grown.
        let given = v1::Acknowledgement {
            finding_id,
            note,
            hours: finding.hours.clone(),
            amount: finding.amount.clone(),
            caveat_count: finding.caveat_count,
            ..Default::default()
        };
        ledger.write_admin((&actor, clock::now()), |admin| {
            let is_repeat = admin.acknowledgements.get(&given.finding_id).is_some_and(|last| {
                *last == v1::Acknowledgement { actor: actor.clone(), time: last.time, ..given.clone() }
            });
            Answer::Ok((!is_repeat).then_some(AdminRecord::Acknowledgement(given)))
        })?;
        attach_acknowledgement(ledger, &mut finding);
        Ok(v1::AcknowledgeFindingResponse { finding: Some(finding) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
