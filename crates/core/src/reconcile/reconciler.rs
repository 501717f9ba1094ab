//! The front of reconciliation: every question that can be asked, each answered by one part.

use std::collections::BTreeMap;

use super::audit::{
    Discrepancies, Discrepancy, HoursGap, Scope, audit_period, find_loose_ends, late_loose_ends,
};
use super::bill::Line;
use super::close::{
    FactsUsed, Readiness, amounts_due, carrying_period, facts_used, name_facts, open_statements,
    readiness_to_close, restated_money,
};
use super::context::{Context, Result};
use super::findings::Finding;
use super::statement::Statement;
use super::utilization::{CoarseTime, Filter, Habits, Survey, idle_habits, survey_pools};
use super::views::{
    Explanation, Fleet, Heat, Outage, Outlook, Usage, UsageScope, balance_outlook, covered_periods,
    explain_line, felt_outages, fleet_view, heat_map, knows_target, sampled_hours, unused_hours,
    usage_by_bucket,
};
use crate::book::Book;
use crate::facts::{Contract, Target};
use crate::figures::Money;
use crate::telemetry::Telemetry;
use crate::values::exact::Exact;
use crate::values::{Amount, Instant, Period, Span, Zone};

/// Works figures out from a book, its samples and a present moment. The same three always give the same figures.
pub struct Reconciler<'a> {
    context: Context<'a>,
}

impl<'a> Reconciler<'a> {
    pub fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self { context: Context::new(book, telemetry, now) }
    }

    /// The drafts from `first` through `last`: one for each period after the last closed one that
    /// the contract bills or, once there are no more of those, one with corrections alone.
    pub fn statements(
        &self,
        contract: &'a Contract,
        first: Period,
        last: Period,
    ) -> Result<Vec<Statement<'a>>> {
        open_statements(&self.context, contract, first, last)
    }

    /// The period whose statement carries the corrections: the next to close. After the term any
    /// period can, so it is the first from `asked` on.
    pub fn carrier(&self, contract: &Contract, asked: Period) -> Option<Period> {
        carrying_period(&self.context, contract, asked)
    }

    /// Adds to each of `blockers`, which are of the contract's `window`, the facts that clash or fall short.
    pub fn name_facts(&self, contract: &'a Contract, window: Span, blockers: &mut [Finding]) -> Result<()> {
        name_facts(&self.context, contract, window, blockers)
    }

    /// Every period up to the present as it would be billed now, whether or not it is closed.
    pub fn restated(&self, contract: &'a Contract) -> Result<Vec<(Period, Money)>> {
        restated_money(&self.context, contract)
    }

    /// What each statement that is not closed would ask for, up to the present.
    pub fn dues(&self, contract: &'a Contract) -> Result<Vec<(Period, Amount)>> {
        amounts_due(&self.context, contract)
    }

    pub fn readiness(&self, contract: &'a Contract, period: Period) -> Result<Readiness<'a>> {
        readiness_to_close(&self.context, contract, period)
    }

    /// The facts that the contract's next statement rests on.
    pub fn basis(&self, contract: &'a Contract) -> Result<FactsUsed> {
        facts_used(&self.context, contract)
    }

    /// From the first to the last month with an allocation, a sample or a concession, and on to the
    /// last in which an incident began. Failing those, the months of the contracts' terms so far.
    /// With a `contract`, only those of these months that it bills. Closed periods always count, and so
    /// does the next to close.
    pub fn covered_periods(
        &self,
        contract: Option<&Contract>,
        zone: &Zone,
    ) -> Result<Option<(Period, Period)>> {
        covered_periods(&self.context, contract, zone)
    }

    /// `line` is one of `statement`'s.
    pub fn explain(&self, statement: &Statement<'a>, line: &Line) -> Result<Explanation> {
        explain_line(&self.context, statement, line)
    }

    /// The months from `first` through `last` in `zone`, added up.
    pub fn fleet(&self, first: Period, last: Period, zone: &Zone) -> Result<Fleet> {
        fleet_view(&self.context, first, last, zone)
    }

    /// Of all GPUs' time in service in `span` that was not down: what samples cover, and all of it.
    pub fn sampled_hours(&self, span: Span) -> Result<(Exact, Exact)> {
        sampled_hours(&self.context, span)
    }

    /// `hours` are sorted and disjoint.
    pub fn heat<'r>(&'r self, contract: Option<&'a Contract>, hours: &'r [Span]) -> Result<Heat<'r, 'a>> {
        heat_map(&self.context, contract, hours)
    }

    /// In order of start.
    pub fn felt_outages(&self, contract: &'a Contract, period: Period) -> Result<Vec<Outage>> {
        felt_outages(&self.context, contract, period)
    }

    pub fn outlook(&self, contract: &'a Contract) -> Result<Outlook> {
        balance_outlook(&self.context, contract)
    }

    /// By the id of its line. Reservations that are in force together share the unused time pro rata.
    pub fn unused_hours(&self, contract: &'a Contract, period: Period) -> Result<BTreeMap<String, Exact>> {
        unused_hours(&self.context, contract, period)
    }

    /// Whether the inventory or telemetry has ever described `target`.
    pub fn knows(&self, target: &Target) -> Result<bool> {
        knows_target(&self.context, target)
    }

    /// One entry for each of the sorted, disjoint `buckets`.
    pub fn usage(&self, scope: UsageScope<'a>, buckets: &[Span]) -> Result<Vec<Usage>> {
        usage_by_bucket(&self.context, scope, buckets)
    }

    /// Those of the scope's period, largest first.
    pub fn loose_ends(&self, scope: &Scope<'a>) -> Result<Vec<Discrepancy>> {
        find_loose_ends(&self.context, scope)
    }

    /// Those of earlier periods that name a fact from the journal's `first_entry` on, which no close has shown.
    pub fn late_loose_ends(&self, scope: &Scope<'a>, first_entry: u64) -> Result<Vec<(Period, Discrepancy)>> {
        late_loose_ends(&self.context, scope, first_entry)
    }

    /// From the ledger as it stands, whether or not the period is closed.
    pub fn audit(&self, scope: &Scope<'a>) -> Result<(Discrepancies, Vec<HoursGap>)> {
        audit_period(&self.context, scope)
    }

    pub fn habits(
        &self,
        contract: &'a Contract,
        filter: &Filter,
        window: Span,
        coarse_time: CoarseTime,
    ) -> Result<Habits> {
        idle_habits(&self.context, contract, filter, window, coarse_time)
    }

    /// Money is of the statements for `periods`. Hours are those that accrue in the sorted, disjoint `buckets`.
    pub fn survey(
        &self,
        filter: &Filter<'a>,
        periods: (Period, Period),
        buckets: &[Span],
    ) -> Result<Survey<'a>> {
        survey_pools(&self.context, filter, periods, buckets)
    }
}
