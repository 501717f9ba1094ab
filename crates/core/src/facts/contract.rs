//! Contracts and prices.

use rust_decimal::Decimal;

use super::keyword::keyword_enum;
use super::sla::Sla;
use crate::values::{ContractId, Currency, FactId, Instant, Millis, Model, Period, Span, Zone};

/// A list price per GPU-hour.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Price {
    pub model: Model,
    pub currency: Currency,
    /// `None` means always.
    pub start: Option<Instant>,
    pub rate: Decimal,
    pub kind: PriceKind,
}

keyword_enum! {
    #[derive(Default)]
    PriceKind, "a kind of price" {
        #[default]
        OnDemand = "on_demand",
        Spot = "spot",
    }
}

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

/// One fact, replaced as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contract {
    pub id: ContractId,
    pub customer: String,
    pub term: Span,
    pub currency: Currency,
    pub zone: Zone,
    pub netting: Netting,
    /// Zero means none, here and for `minimum`.
    pub increment: Millis,
    pub minimum: Millis,
    /// The provider's cost per billable GPU-hour. Never shown to the customer.
    pub support_cost: Decimal,
    /// The accounts and namespaces whose use is billed to it.
    pub accounts: Vec<String>,
    pub reservations: Vec<Reservation>,
    pub prices: Vec<ContractPrice>,
    pub sla: Option<Sla>,
    pub amendments: Vec<Amendment>,
    pub commitments: Vec<Commitment>,
    /// The day of the month on which a period begins.
    pub billing_day: i8,
    /// Earlier periods have no statement.
    pub billing_start: Option<Period>,
    /// Percent of the value of undelivered hours.
    pub delay_credit: Decimal,
    /// The customer may end it early on this much notice. Only the report reads it.
    pub cancellation_notice: Option<Millis>,
}

/// Changes terms from a period on. `None` leaves one as it was.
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
            sla: None,
            amendments: Vec::new(),
            commitments: Vec::new(),
            billing_day: 1,
            billing_start: None,
            delay_credit: Decimal::ZERO,
            cancellation_notice: None,
        }
    }

    /// The whole of `period`, whatever the term.
    pub fn period_span(&self, period: Period) -> Span {
        let [start, end] = [period, period.next()].map(|it| it.start_on(self.billing_day, &self.zone));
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

    /// The first period that it bills, if it bills any.
    pub fn first_period(&self) -> Period {
        let first = self.period_at(self.term.start);
        first.max(self.billing_start.unwrap_or(first))
    }

    pub(crate) fn last_period(&self) -> Option<Period> {
        self.term.end.bounded().map(|end| self.period_at(end + -1))
    }

    /// Where something dated `period` is stated: the term's nearest. `None` before `billing_start`.
    pub(crate) fn nearest_period(&self, period: Period) -> Option<Period> {
        let nearest = period.max(self.period_at(self.term.start));
        Some(nearest.min(self.last_period().unwrap_or(nearest))).filter(|it| self.bills(*it))
    }

    /// Whether something that begins at `start` already had a balance at `billing_start`.
    pub(crate) fn predates_billing(&self, start: Option<Instant>) -> bool {
        self.billing_start
            .is_some_and(|first| start.unwrap_or(self.term.start) < self.period_span(first).start)
    }

    /// Dates that default to the term's, held within it.
    pub(crate) fn within_term(&self, start: Option<Instant>, end: Option<Instant>) -> Span {
        Span::open_ended(start.unwrap_or(self.term.start), end).clip(self.term)
    }

    /// When a reservation is in force.
    pub(crate) fn span_of(&self, reservation: &Reservation) -> Span {
        self.within_term(reservation.start, reservation.end)
    }

    pub(crate) fn terms(&self, period: Period) -> Terms<'_> {
        let mut in_force: Vec<&Amendment> = self.amendments.iter().filter(|it| it.period <= period).collect();
        in_force.sort_by_key(|amendment| amendment.period);
        let Self { netting, increment, minimum, .. } = *self;
        let signed = Terms { netting, increment, minimum, sla: self.sla.as_ref() };
        in_force.into_iter().fold(signed, |terms, amendment| Terms {
            netting: amendment.netting.unwrap_or(terms.netting),
            increment: amendment.increment.unwrap_or(terms.increment),
            minimum: amendment.minimum.unwrap_or(terms.minimum),
            sla: amendment.sla.as_ref().map_or(terms.sla, Option::as_ref),
        })
    }

    /// Every SLA that it has at some time.
    pub(crate) fn slas(&self) -> impl Iterator<Item = &Sla> {
        self.sla.iter().chain(self.amendments.iter().filter_map(|it| it.sla.as_ref()?.as_ref()))
    }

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
    pub start: Option<Instant>,
    pub end: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fee {
    PerGpuHour(Decimal),
    /// For all the GPUs over a whole period.
    PerPeriod(Decimal),
}

/// A contract's own rate for what it has not reserved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContractPrice {
    pub model: Model,
    pub start: Option<Instant>,
    pub rate: Decimal,
    pub kind: PriceKind,
}
