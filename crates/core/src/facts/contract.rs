//! Contracts.

use rust_decimal::Decimal;

use super::keyword::keyword_enum;
use super::prices::{ContractPrice, ItemPrice};
use super::sla::Sla;
use crate::values::{ContractId, Currency, FactId, Instant, Millis, Model, Period, Site, Span, Zone};

keyword_enum! {
    /// The window within which use is set against reservations.
    #[derive(Default)]
    Netting, "a netting window" {
        #[default]
        Instant = "instant",
        Hour = "hour",
        Period = "period",
    }
}

/// A customer's reservations, prices and SLA. It is one fact, and is replaced as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contract {
    pub id: ContractId,
    pub customer: String,
    pub references: References,
    pub term: Span,
    pub currency: Currency,
    pub zone: Zone,
    pub netting: Netting,
    /// The step to which time in use is rounded up. Zero means none.
    pub increment: Millis,
    /// The least time that is billed for a use. Zero means none.
    pub minimum: Millis,
    /// The provider's cost per billable GPU-hour. Never shown to the customer.
    pub support_cost: Decimal,
    /// The accounts and namespaces whose use is billed to this contract.
    pub accounts: Vec<String>,
    pub reservations: Vec<Reservation>,
    pub prices: Vec<ContractPrice>,
    pub item_prices: Vec<ItemPrice>,
    pub sla: Option<Sla>,
    pub amendments: Vec<Amendment>,
    pub commitments: Vec<Commitment>,
    /// The day of the month on which a period begins.
    pub billing_day: i8,
    /// If given, periods before this one have no statement.
    pub billing_start: Option<Period>,
    /// The credit for undelivered hours, in percent of their value.
    pub delay_credit: Decimal,
    /// The customer may end the contract early on this much notice. Only the report reads this.
    pub cancellation_notice: Option<Millis>,
    /// Whether the prepayments are one balance, which pays every bill and may go below zero.
    pub has_wallet: bool,
    /// The balance is low once no more than this is spendable. Only events read this.
    pub low_balance: Option<Decimal>,
    /// A period's net from which an event is raised. It stops nothing, and changes no bill.
    pub spending_limit: Option<Decimal>,
}

/// Changes terms from a period on. `None` leaves a term as it was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Amendment {
    pub period: Period,
    pub netting: Option<Netting>,
    pub increment: Option<Millis>,
    pub minimum: Option<Millis>,
    /// `Some(None)` removes the SLA.
    pub sla: Option<Option<Sla>>,
}

/// The terms that an amendment can change, as they stand in one period.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub(crate) netting: Netting,
    pub(crate) increment: Millis,
    pub(crate) minimum: Millis,
    pub(crate) sla: Option<&'a Sla>,
}

/// A promise to spend. Its dates default to the contract's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commitment {
    pub id: FactId,
    pub amount: Option<Decimal>,
    pub monthly_minimum: Option<Decimal>,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
    /// What was left of `amount` at the contract's `billing_start`.
    pub opening: Option<Decimal>,
}

impl Contract {
    /// A contract with every default.
    pub fn new(id: ContractId, term: Span) -> Self {
        Self {
            id,
            customer: String::new(),
            references: References::default(),
            term,
            currency: Currency::default(),
            zone: Zone::default(),
            netting: Netting::default(),
            increment: 0,
            minimum: 0,
            support_cost: Decimal::ZERO,
            accounts: Vec::new(),
            reservations: Vec::new(),
            prices: Vec::new(),
            item_prices: Vec::new(),
            sla: None,
            amendments: Vec::new(),
            commitments: Vec::new(),
            billing_day: 1,
            billing_start: None,
            delay_credit: Decimal::ZERO,
            cancellation_notice: None,
            has_wallet: false,
            low_balance: None,
            spending_limit: None,
        }
    }

    /// The whole of `period`, whatever the term.
    pub fn period_span(&self, period: Period) -> Span {
        let start = period.start_on(self.billing_day, &self.zone);
        let end = period.next().start_on(self.billing_day, &self.zone);
        Span::new(start, end)
    }

    pub fn period_at(&self, instant: Instant) -> Period {
        let month = Period::containing(instant, &self.zone);
        if instant < month.start_on(self.billing_day, &self.zone) { month.previous() } else { month }
    }

    /// Whether `period` has hours and money of its own to state.
    pub fn bills(&self, period: Period) -> bool {
        self.period_span(period).overlaps(self.term) && Some(period) >= self.billing_start
    }

    /// The first period that the contract bills, if it bills any.
    pub fn first_period(&self) -> Period {
        let first = self.period_at(self.term.start);
        first.max(self.billing_start.unwrap_or(first))
    }

    /// The period that holds the term's last instant, or `None` if the term has no end.
    pub(crate) fn last_period(&self) -> Option<Period> {
        self.term.end.bounded().map(|end| self.period_at(end + -1))
    }

    /// The period of the term that is nearest to `period`, and so bills something with that date. `None` if
    /// the contract does not bill that period, as before `billing_start`.
    pub(crate) fn nearest_period(&self, period: Period) -> Option<Period> {
        let mut nearest = period.max(self.period_at(self.term.start));
        if let Some(last) = self.last_period() {
            nearest = nearest.min(last);
        }
        self.bills(nearest).then_some(nearest)
    }

    /// Whether something that begins at `start` already had a balance at `billing_start`.
    pub(crate) fn predates_billing(&self, start: Option<Instant>) -> bool {
        self.billing_start
            .is_some_and(|first| start.unwrap_or(self.term.start) < self.period_span(first).start)
    }

    /// The part of the term from `start` to `end`, which default to the term's own.
    pub(crate) fn within_term(&self, start: Option<Instant>, end: Option<Instant>) -> Span {
        Span::open_ended(start.unwrap_or(self.term.start), end).clip(self.term)
    }

    /// When a reservation is in force.
    pub(crate) fn span_of(&self, reservation: &Reservation) -> Span {
        self.within_term(reservation.start, reservation.end)
    }

    /// The terms in `period`, once the amendments up to it are applied in order.
    pub(crate) fn terms(&self, period: Period) -> Terms<'_> {
        let mut in_force: Vec<&Amendment> =
            self.amendments.iter().filter(|amendment| amendment.period <= period).collect();
        in_force.sort_by_key(|amendment| amendment.period);

        let Self { netting, increment, minimum, .. } = *self;
        let mut terms = Terms { netting, increment, minimum, sla: self.sla.as_ref() };
        for amendment in in_force {
            terms.netting = amendment.netting.unwrap_or(terms.netting);
            terms.increment = amendment.increment.unwrap_or(terms.increment);
            terms.minimum = amendment.minimum.unwrap_or(terms.minimum);
            if let Some(sla) = &amendment.sla {
                terms.sla = sla.as_ref();
            }
        }
        terms
    }

    /// Every SLA that the contract has at some time.
    pub(crate) fn slas(&self) -> impl Iterator<Item = &Sla> {
        let amended = self.amendments.iter().filter_map(|amendment| amendment.sla.as_ref()?.as_ref());
        self.sla.iter().chain(amended)
    }

    /// Whether the contract has a reservation or a price for `model`.
    pub(crate) fn names_model(&self, model: &Model) -> bool {
        self.reservations.iter().any(|reservation| reservation.model == *model)
            || self.prices.iter().any(|price| price.model == *model)
    }
}

/// Take-or-pay capacity. Its dates default to the contract's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub id: Option<FactId>,
    pub model: Model,
    pub gpu_count: u32,
    pub fee: Fee,
    /// If given, only GPUs at this site fill the reservation.
    pub site: Option<Site>,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fee {
    PerGpuHour(Decimal),
    /// One fee for all of the reservation's GPUs over a whole period.
    PerPeriod(Decimal),
}

/// What a statement quotes so that both parties can file it. Any of it may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct References {
    /// The billing system's own id for the contract.
    pub external_id: String,
    pub purchase_order: String,
    pub legal_name: String,
    pub address: String,
}

/// Who issues the ledger's statements.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Provider {
    pub name: String,
    pub address: String,
}
