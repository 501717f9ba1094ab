//! The entry point of reconciliation. Each method hands its question to the part that answers it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::audit::{
    Discrepancies, Discrepancy, HoursGap, Scope, audit_favours, audit_period, find_loose_ends,
    late_loose_ends,
};
use super::bill::Line;
use super::breakdown::{Breakdown, Dimension, breakdown_of};
use super::close::{
    FactsUsed, Readiness, amounts_due, carrying_period, corrections_statement, facts_used, forecast,
    name_facts, open_holdings, open_statements, reached_periods, readiness_to_close, readiness_to_correct,
    restated_money,
};
use super::compare::{Comparison, Logs, Tolerances, compare_logs};
use super::context::{Context, Result, Resuming, Resumption, SharedWork};
use super::findings::Finding;
use super::stakes::{Stakes, stakes_of};
use super::statement::Statement;
use super::utilization::{CoarseTime, Filter, Habits, Survey, idle_habits, survey_pools};
use super::views::{
    Explanation, Fleet, Funds, Heat, JudgedIncident, LaunchCheck, Outage, Outlook, Usage, UsageScope,
    balance_outlook, check_launch, covered_periods, explain_line, felt_outages, fleet_view, funds_of,
    gross_by_bucket, heat_map, judged_incidents, knows_target, label_keys, restated_lines, sampled_hours,
    undecided_credits, unused_hours, usage_by_bucket,
};
use super::watch::{Happening, Look, Marks, happenings_of_fact, holders_of, look_at};
use crate::book::Book;
use crate::facts::{Allocation, Contract, Fact, FactName, Target};
use crate::figures::Money;
use crate::telemetry::Telemetry;
use crate::values::exact::Exact;
use crate::values::{Amount, ContractId, Instant, Period, Span, Zone};

/// Works figures out from a book, its samples and a present moment. The same three always give the same
/// figures.
///
/// A method fails only if samples cannot be read. Facts that do not fit together are reported as
/// findings.
pub struct Reconciler<'a> {
    context: Context<'a>,
}

impl<'a> Reconciler<'a> {
    /// Creates a reconciler for which `now` is the present moment. Nothing accrues from `now` on.
    pub fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self::sharing(book, telemetry, now, SharedWork::default())
    }

    /// Like [`Self::new`], with the work of other reconcilers of the same facts, samples and moment.
    pub fn sharing(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant, shared: SharedWork) -> Self {
        Self { context: Context::new(book, telemetry, now, shared) }
    }

    /// Begins the work where a statement's list of inputs says, in place of searching history for that point.
    #[must_use]
    pub fn resuming(mut self, given: Option<Resumption>) -> Self {
        self.context.resuming = Resuming::Given(given);
        self
    }

    /// The contract's draft statements for the periods from `first` through `last`.
    ///
    /// There is one for each period that the contract bills after its last closed one. Once all of those
    /// are closed, there is at most one, which carries only corrections or a refund.
    pub fn statements(
        &self,
        contract: &'a Contract,
        first: Period,
        last: Period,
    ) -> Result<Vec<Statement<'a>>> {
        open_statements(&self.context, contract, first, last)
    }

    /// The contract's statements from `first` through `last`, as they would be if it used no more GPUs.
    pub fn forecast(
        &self,
        contract: &'a Contract,
        first: Period,
        last: Period,
    ) -> Result<Vec<Statement<'a>>> {
        forecast(&self.context, contract, first, last)
    }

    /// The draft of the contract's statement for `period` or, if it `is_corrections_only`, of the corrections
    /// that wait after that period.
    pub fn draft(
        &self,
        contract: &'a Contract,
        period: Period,
        is_corrections_only: bool,
    ) -> Result<Option<Statement<'a>>> {
        if is_corrections_only {
            corrections_statement(&self.context, &open_holdings(&self.context, contract)?)
        } else {
            Ok(self.statements(contract, period, period)?.pop())
        }
    }

    /// Whether the contract's waiting corrections can be issued by themselves, and what they rest on.
    pub fn readiness_to_correct(&self, contract: &'a Contract) -> Result<Readiness<'a>> {
        readiness_to_correct(&self.context, contract)
    }

    /// The closed periods that anything since the contract's last statement can have changed, if only in labels.
    pub fn reached_periods(&self, contract: &'a Contract) -> Result<Vec<Period>> {
        reached_periods(&self.context, contract)
    }

    /// The figures of `period` as the facts stand, divided `by` a label. It has no corrections.
    pub fn breakdown(&self, contract: &'a Contract, period: Period, by: &Dimension) -> Result<Breakdown> {
        breakdown_of(&self.context, contract, period, by)
    }

    /// Every incident on the contract's GPUs in `period`, with what it came to under the SLA.
    pub fn judged_incidents(&self, contract: &'a Contract, period: Period) -> Result<Vec<JudgedIncident>> {
        judged_incidents(&self.context, contract, period)
    }

    /// The period whose statement carries the contract's corrections, or `None` if the contract has no
    /// closed period.
    ///
    /// This is the next period to close. Once the whole term is closed, any later period can carry them,
    /// so it is the first such period from `asked` on.
    pub fn carrier(&self, contract: &Contract, asked: Period) -> Option<Period> {
        carrying_period(&self.context, contract, asked)
    }

    /// Adds to each of `blockers` the facts that must be fixed to lift it, such as allocations that
    /// clash. `window` is the billed time of the period that they block.
    ///
    /// The facts may be other contracts', so they are for whoever closes, and never for the statement.
    pub fn name_facts(&self, contract: &'a Contract, window: Span, blockers: &mut [Finding]) -> Result<()> {
        name_facts(&self.context, contract, window, blockers)
    }

    /// The money of each period that the contract bills, up to the present, as the facts stand. Closed
    /// periods are recalculated too, so there are no corrections in it.
    pub fn restated(&self, contract: &'a Contract) -> Result<Vec<(Period, Money)>> {
        restated_money(&self.context, contract)
    }

    /// The amount due on each of the contract's drafts up to the present, in order of period. The first
    /// includes the corrections of closed periods.
    pub fn dues(&self, contract: &'a Contract) -> Result<Vec<(Period, Amount)>> {
        amounts_due(&self.context, contract)
    }

    /// Whether the contract's `period` can be closed and, if it can, the statement that would be issued.
    pub fn readiness(&self, contract: &'a Contract, period: Period) -> Result<Readiness<'a>> {
        readiness_to_close(&self.context, contract, period, false)
    }

    /// Like [`Self::readiness`], for a close that issues no empty statement, and goes past those left out before.
    pub fn readiness_unless_empty(&self, contract: &'a Contract, period: Period) -> Result<Readiness<'a>> {
        readiness_to_close(&self.context, contract, period, true)
    }

    /// The facts that the contract's next statement rests on. An evidence bundle holds these.
    pub fn basis(&self, contract: &'a Contract) -> Result<FactsUsed> {
        facts_used(&self.context, contract, None)
    }

    /// Like [`Self::basis`], where the next statement is filed under `period`.
    pub fn basis_for(&self, contract: &'a Contract, period: Period) -> Result<FactsUsed> {
        facts_used(&self.context, contract, Some(period))
    }

    /// The first and last of the months that the ledger has data for, or `None` if there are none.
    ///
    /// They run from the first to the last month with an allocation, a sample or a concession, and on to
    /// the last in which an incident began. With a `contract`, only the months that it bills count.
    /// Closed periods always count, and so does the period after them that is next to close, once it has
    /// begun. Failing all of those, they are the months of the contracts' terms so far.
    pub fn covered_periods(
        &self,
        contract: Option<&Contract>,
        zone: &Zone,
    ) -> Result<Option<(Period, Period)>> {
        covered_periods(&self.context, contract, zone)
    }

    /// The arithmetic and the intervals behind `line`, which must be one of `statement`'s lines.
    pub fn explain(&self, statement: &Statement<'a>, line: &Line) -> Result<Explanation> {
        explain_line(&self.context, statement, line)
    }

    /// The whole fleet's figures, added up over the months from `first` through `last` in `zone`.
    pub fn fleet(&self, first: Period, last: Period, zone: &Zone) -> Result<Fleet> {
        fleet_view(&self.context, first, last, zone)
    }

    /// How much of the fleet's time in `span` has samples. Returns the GPU-hours that samples cover, and
    /// then all GPU-hours. Both count only time in which a GPU was in service and not down.
    pub fn sampled_hours(&self, span: Span) -> Result<(Exact, Exact)> {
        sampled_hours(&self.context, span)
    }

    /// A heat map of what GPUs did in each of `hours`, which must be sorted and disjoint. It covers the
    /// GPUs that `contract` held or, without a contract, the whole fleet.
    pub fn heat<'r>(&'r self, contract: Option<&'a Contract>, hours: &'r [Span]) -> Result<Heat<'r, 'a>> {
        heat_map(&self.context, contract, hours)
    }

    /// The incidents that had the contract's allocated GPUs down in `period`, in order of start.
    pub fn felt_outages(&self, contract: &'a Contract, period: Period) -> Result<Vec<Outage>> {
        felt_outages(&self.context, contract, period)
    }

    /// The contract's balances at the present moment, with when each is projected to run out, and the
    /// status of its claims for downtime credits.
    pub fn outlook(&self, contract: &'a Contract) -> Result<Outlook> {
        balance_outlook(&self.context, contract)
    }

    /// What the contract can still spend. `invoiced` is the sum of what its closed statements had due.
    pub fn funds(&self, contract: &'a Contract, invoiced: Amount) -> Result<Funds> {
        funds_of(&self.context, contract, invoiced)
    }

    /// Whether the contract can pay for `launch`, which starts now, beside all that runs already.
    pub fn launch_check(
        &self,
        contract: &'a Contract,
        invoiced: Amount,
        launch: &Allocation,
    ) -> Result<LaunchCheck> {
        check_launch(&self.context, contract, invoiced, launch)
    }

    /// The lines that the contract has crossed, given the `marks` of the last look at it. `invoiced` is as for
    /// [`Self::funds`].
    pub fn look_at(
        &self,
        contract: &'a Contract,
        invoiced: impl FnOnce() -> Amount,
        marks: &Marks,
    ) -> Result<Look> {
        look_at(&self.context, contract, invoiced, marks)
    }

    /// What has happened to the fact `name` since `then`, when it was `old`.
    pub fn happenings_of(
        &self,
        name: &FactName,
        old: Option<&Fact>,
        then: Instant,
    ) -> Result<Vec<Happening>> {
        happenings_of_fact(&self.context, name, old, then)
    }

    /// What is given away by the changes since `before`, which is the ledger at `position`.
    pub fn stakes_since(&self, before: &Reconciler, position: i64) -> Result<Stakes> {
        stakes_of(&before.context, &self.context, position)
    }

    /// The downtime credits of periods up to `last` that are earned, and can still be claimed or approved.
    pub fn undecided_credits(&self, contract: &'a Contract, last: Period) -> Result<Amount> {
        undecided_credits(&self.context, contract, last)
    }

    /// The unused GPU-hours of each of the contract's reservations in `period`, by the id of the
    /// reservation's line. Reservations that are in force together share the unused time pro rata.
    pub fn unused_hours(&self, contract: &'a Contract, period: Period) -> Result<BTreeMap<String, Exact>> {
        unused_hours(&self.context, contract, period)
    }

    /// The gross of `period`, divided among `buckets` by what accrued in each.
    pub fn gross_by_bucket(
        &self,
        contract: &'a Contract,
        period: Period,
        buckets: &[Span],
    ) -> Result<Vec<Amount>> {
        gross_by_bucket(&self.context, contract, period, buckets)
    }

    /// The keys that the contract's `period` can be broken down by.
    pub fn label_keys(&self, contract: &Contract, period: Period) -> BTreeSet<String> {
        label_keys(&self.context, contract, period)
    }

    /// The lines of `period` as the facts stand, whether or not it is closed.
    pub fn restated_lines(&self, contract: &'a Contract, period: Period) -> Result<Vec<Line>> {
        restated_lines(&self.context, contract, period)
    }

    /// How a customer's own `logs` differ from what the contract's open `period` is billed on.
    pub fn compare(
        &self,
        contract: &'a Contract,
        period: Period,
        logs: &Logs,
        tolerances: &Tolerances,
    ) -> Result<Comparison> {
        compare_logs(&self.context, contract, period, logs, tolerances)
    }

    /// The contracts that held any of `hardware` in `span`.
    pub fn holders_of(&self, hardware: &Target, span: Span) -> Result<BTreeSet<ContractId>> {
        holders_of(&self.context, hardware, span)
    }

    /// Whether the inventory or telemetry has ever described `target`.
    pub fn knows(&self, target: &Target) -> Result<bool> {
        knows_target(&self.context, target)
    }

    /// The usage of the contract or hardware that `scope` names, with one entry for each of `buckets`.
    /// The buckets must be sorted and disjoint.
    pub fn usage(&self, scope: UsageScope<'a>, buckets: &[Span]) -> Result<Vec<Usage>> {
        usage_by_bucket(&self.context, scope, buckets)
    }

    /// The loose ends of the scope's period, largest first. A loose end is a discrepancy that may mean
    /// that money is missing from the statements, or is on them only by a guess.
    pub fn loose_ends(&self, scope: &Scope<'a>) -> Result<Vec<Discrepancy>> {
        find_loose_ends(&self.context, scope)
    }

    /// The loose ends of periods before the scope's that no close has shown, each with its period. They
    /// are those that name a fact recorded at the journal's entry `first_entry` or later.
    pub fn late_loose_ends(&self, scope: &Scope<'a>, first_entry: u64) -> Result<Vec<(Period, Discrepancy)>> {
        late_loose_ends(&self.context, scope, first_entry)
    }

    /// Audits the scope's period from the ledger as it stands, whether or not the period is closed.
    /// Returns the discrepancies and, for each contract, a breakdown of the gap between its reserved and
    /// active hours.
    pub fn audit(&self, scope: &Scope<'a>) -> Result<(Discrepancies, Vec<HoursGap>)> {
        audit_period(&self.context, scope)
    }

    /// Adds the large grants and the rate cuts of the scope's period to `found`. `written` has the positions of
    /// that month's writes.
    pub fn audit_favours(
        &self,
        scope: &Scope<'a>,
        written: RangeInclusive<i64>,
        found: &mut Discrepancies,
    ) -> Result<()> {
        audit_favours(&self.context, scope, &written, found)
    }

    /// Looks for patterns of idle time in `window`, on those of the contract's GPUs that `filter` takes.
    /// Returns advice about them, and the contract's peak use.
    pub fn habits(
        &self,
        contract: &'a Contract,
        filter: &Filter,
        window: Span,
        coarse_time: CoarseTime,
    ) -> Result<Habits> {
        idle_habits(&self.context, contract, filter, window, coarse_time)
    }

    /// The supply, use, sales and backlog of GPUs, from which the utilization report is made.
    ///
    /// Money comes from the statements for `periods`, given as the first and the last. Hours are those
    /// that accrue in `buckets`, which must be sorted and disjoint.
    pub fn survey(
        &self,
        filter: &Filter<'a>,
        periods: (Period, Period),
        buckets: &[Span],
    ) -> Result<Survey<'a>> {
        survey_pools(&self.context, filter, periods, buckets)
    }
}
