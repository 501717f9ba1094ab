//! The kinds of event, and what is known of one before it is stored.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::keyword_enum;
use crate::values::{Amount, ContractId, Currency, Instant, Millis, Period, SECOND};

keyword_enum! {
    EventKind, "a kind of event" {
        StatementClosed = "statement_closed",
        BalanceLow = "balance_low",
        BalanceEmpty = "balance_empty",
        BalanceToppedUp = "balance_topped_up",
        BalanceExpiring = "balance_expiring",
        SpendingLimitReached = "spending_limit_reached",
        IncidentOpened = "incident_opened",
        IncidentEnded = "incident_ended",
        SlaBreached = "sla_breached",
        ApprovalWaiting = "approval_waiting",
        ApprovalDecided = "approval_decided",
        DisputeWaiting = "dispute_waiting",
        DisputeAnswered = "dispute_answered",
        DisputeDecided = "dispute_decided",
        CollectorSilent = "collector_silent",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Happening {
    pub kind: EventKind,
    pub contract: Option<ContractId>,
    /// For an incident on hardware, the contracts that held it.
    pub affected: BTreeSet<ContractId>,
    /// The name of the fact or node that it is about. May be empty.
    pub subject: String,
    pub period: Option<Period>,
    /// In money, or in GPU-hours.
    pub amount: Option<(Currency, Amount)>,
    pub message: String,
}

impl Happening {
    pub fn new(kind: EventKind, contract: Option<&ContractId>, message: String) -> Self {
        Self {
            kind,
            contract: contract.cloned(),
            affected: BTreeSet::new(),
            subject: String::new(),
            period: None,
            amount: None,
            message,
        }
    }
}

/// The lines that something is beyond and has had its event for, each with a detail. They are stored with the
/// events, so that no crossing is reported twice.
pub type Marks = BTreeMap<String, String>;

/// What one look at a contract finds.
#[derive(Debug, Default)]
pub struct Look {
    pub happenings: Vec<Happening>,
    /// These replace the marks of the look before.
    pub marks: Marks,
    /// When time alone may next cause an event.
    pub next_time: Option<Instant>,
    /// Whether charges accrue. Their pace can change in ways that `next_time` does not foresee.
    pub is_accruing: bool,
}

impl Look {
    /// Marks the `line` with `detail`, and adds `happening` unless the `earlier` marks had that already.
    pub(super) fn cross(&mut self, earlier: &Marks, (line, detail): (String, String), happening: Happening) {
        if earlier.get(&line) != Some(&detail) {
            self.happenings.push(happening);
        }
        self.marks.insert(line, detail);
    }

    pub(super) fn look_again_by(&mut self, time: Instant) {
        self.next_time = self.next_time.into_iter().chain(time.bounded()).min();
    }

    /// For a crossing that is foreseen `wait` after `now`. The next look is half way there, in case the pace rises.
    pub(super) fn expect_in(&mut self, now: Instant, wait: Millis) {
        self.look_again_by(now + (wait / 2).max(SECOND));
    }
}

/// An amount with its unit, for a sentence.
pub(super) fn in_words(unit: Currency, amount: Amount) -> String {
    format!("{} {unit}", unit.print(amount))
}
