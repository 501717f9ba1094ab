//! Finds the facts of a month that reach no statement.

use crate::book::{RowFilter, only};
use crate::facts::Kind;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::values::{ContractId, Period, Span};

/// Adds a finding for each allocation, item, concession and incident of the month that reaches no statement.
pub(super) fn review_strays(
    context: &Context,
    period: Period,
    window: Span,
    findings: &mut Findings,
) -> Result<()> {
    let filter =
        RowFilter { ends_from: window.start, starts_before: window.end, ..context.book.standing_rows() };
    for holder in context.book.holders(&filter) {
        context.afresh(|context| review_rows(context, &holder, window, findings))?;
    }

    for (name, used) in context.book.item_users().flat_map(|user| context.book.item_uses(user, window.start))
    {
        let Some(span) = used.span().overlap(window) else { continue };
        let kind = match context.book.contract(&used.contract) {
            Some(contract) if contract.term.encloses(span) => continue,
            Some(_) => FindingKind::OutsideTerm,
            None => FindingKind::UnknownContract,
        };
        findings.note(kind, &used.contract).fact(name);
    }
    for (name, concession) in only!(Concession, context.book.of_kind(Kind::Concession)) {
        let kind = match context.book.contract(&concession.contract) {
            _ if concession.period != period => continue,
            Some(contract) if contract.period_span(period).overlaps(contract.term) => continue,
            Some(_) => FindingKind::OutsideTerm,
            None => FindingKind::UnknownContract,
        };
        findings.note(kind, &concession.contract).fact(name);
    }
    for (name, price) in only!(Price, context.book.of_kind(Kind::Price)) {
        if let Some(site) = &price.site
            && price.start < Some(window.end)
            && !context.book.knows_site(site)
        {
            findings.note(FindingKind::UnknownSite, site).fact(name);
        }
    }
    for (name, incident) in only!(Incident, context.book.of_kind(Kind::Incident)) {
        if incident.span.overlaps(window) && context.inventory.stays(&incident.target)?.is_empty() {
            findings.note(FindingKind::UnmatchedIncident, &incident.target).fact(name);
        }
    }
    Ok(())
}

/// Adds a finding for each allocation that names `holder` and reaches no statement.
fn review_rows(context: &Context, holder: &ContractId, window: Span, findings: &mut Findings) -> Result<()> {
    for (name, row) in context.book.allocations_of(holder, window.start) {
        let Some(span) = row.span.overlap(window) else { continue };
        // Drafts check this too, but a row that arrives after its period has closed is on no draft.
        for placed in context.book.placements(row) {
            if context.inventory.stays(&placed.target)?.is_empty() {
                findings.note(FindingKind::UnknownTarget, &row.target).fact(name);
            }
        }
        // A row with no end is simply cut off by the end of the term.
        let is_outside =
            |term: Span| span.start < term.start || (span.end > term.end && row.span.end.bounded().is_some());
        match context.book.contract(&row.contract) {
            None => {
                findings.note(FindingKind::UnknownContract, &row.contract).fact(name);
            }
            Some(contract) if is_outside(contract.term) || !row.span.overlaps(contract.term) => {
                findings.note(FindingKind::OutsideTerm, &row.contract).fact(name);
            }
            Some(_) => {}
        }
    }
    Ok(())
}
