//! The rules that a fact must meet, however it arrives. The limits also keep all arithmetic in range.

use std::collections::HashSet;
use std::hash::Hash;

use rust_decimal::Decimal;

use super::Fact;
use super::change::Change;
use super::contract::{Amendment, Commitment, Contract, Fee, Reservation};
use super::fleet::{Allocation, AllocationKind, Incident, Target};
use super::grants::{Concession, ConcessionValue, Credit, Instalment, Prepayment};
use super::sla::{Claim, Decision, Remedy, Sla, SlaUnit};
use crate::values::{Currency, DAY, Instant, Invalid, Millis, Span, has_control};

const NODE_GPUS_MAX: u32 = 1024;
const MIG_SLICES_MAX: u32 = 8;
const ACCOUNT_BYTES_MAX: usize = 253;
const TEXT_BYTES_MAX: usize = 4000;
const LIST_LENGTH_MAX: usize = 1000;
pub(super) const GPU_COUNT_MAX: u32 = 10_000_000;
pub(super) const RATE_MAX: i64 = 1_000_000_000_000;
pub(super) const AMOUNT_MAX: i64 = 1_000_000_000_000_000_000;
const MULTIPLIER_MAX: i64 = 10_000;
const LENGTH_DAYS_MAX: i64 = 3660;

pub(super) type Checked = Result<(), Invalid>;

pub(super) fn text(field: &str, value: &str) -> Checked {
    if value.len() > TEXT_BYTES_MAX {
        return Err(
            Invalid::new(format!("the text is longer than {TEXT_BYTES_MAX} bytes"), "shorten it").at(field)
        );
    }
    Ok(())
}

pub(super) fn up_to(field: &str, value: Decimal, max: i64) -> Checked {
    if value < Decimal::ZERO || value > Decimal::from(max) {
        return Err(Invalid::new(
            format!("{value} is out of range"),
            format!("give a number from 0 to {max}"),
        )
        .at(field));
    }
    Ok(())
}

fn length(field: &str, value: Millis) -> Checked {
    if !(0..=LENGTH_DAYS_MAX * DAY).contains(&value) {
        return Err(
            Invalid::new("the length is out of range", format!("give 0 to {LENGTH_DAYS_MAX} days")).at(field)
        );
    }
    Ok(())
}

pub(super) fn dates(start: Option<Instant>, end: Option<Instant>) -> Checked {
    Span::open_ended(start.unwrap_or_default(), end).check_order()
}

/// Checks each of `items`, and that no two share a key.
fn list<'a, T, K: Eq + Hash>(
    field: &str,
    items: &'a [T],
    (key_name, key): (&str, impl Fn(&'a T) -> Option<K>),
    check: impl Fn(&T) -> Checked,
) -> Checked {
    if items.len() > LIST_LENGTH_MAX {
        return Err(
            Invalid::new(format!("there are more than {LIST_LENGTH_MAX} entries"), "give fewer").at(field)
        );
    }
    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        let place = |fault: Invalid| fault.at(&format!("{field}[{index}]"));
        check(item).map_err(place)?;
        if key(item).is_some_and(|key| !seen.insert(key)) {
            return Err(place(Invalid::new(
                format!("an earlier entry has the same {key_name}"),
                "keep one of them",
            )));
        }
    }
    Ok(())
}

pub(super) fn refuse(field: &str, problem: &str, remedy: &str) -> Checked {
    Err(Invalid::new(problem, remedy).at(field))
}

fn amount_if_any(field: &str, amount: Option<Decimal>) -> Checked {
    up_to(field, amount.unwrap_or_default(), AMOUNT_MAX)
}

fn whole(field: &str, amounts: impl IntoIterator<Item = Decimal>, unit: Currency) -> Checked {
    amounts.into_iter().try_for_each(|amount| unit.check_whole(amount)).map_err(|fault| fault.at(field))
}

fn part_of(field: &str, part: Option<Decimal>, all: Decimal) -> Checked {
    amount_if_any(field, part)?;
    match part.filter(|part| *part > all) {
        Some(part) => {
            refuse(field, &format!("{part} is more than the whole {all}"), "correct one of the two")
        }
        None => Ok(()),
    }
}

fn opens_before_billing(opening: Option<Decimal>, start: Option<Instant>, contract: &Contract) -> Checked {
    if opening.is_some() && !contract.predates_billing(start) {
        let problem = "only what begins before the contract's billing_start has an opening balance";
        return refuse("opening", problem, "remove it, or give the contract a later billing_start");
    }
    Ok(())
}

impl Change {
    pub fn check(&self) -> Checked {
        text("reason", &self.reason)?;
        text("reference", &self.reference)?;
        if self.revision < 0 {
            return Err(Invalid::new("the revision is negative", "give 0 or more").at("revision"));
        }
        self.fact.as_ref().map_or(Ok(()), Fact::check)
    }

    /// [`Self::check`], and what is asked only of a version that is sent now: stored ones may break it.
    pub fn check_new(&self) -> Checked {
        self.check()?;
        match self.standing() {
            Some(Fact::Allocation(row)) => check_account(&row.account),
            Some(Fact::Contract(contract)) => contract.accounts.iter().try_for_each(|it| check_account(it)),
            _ => Ok(()),
        }
    }
}

impl Fact {
    fn check(&self) -> Checked {
        match self {
            Self::Contract(contract) => contract.check(),
            Self::Price(price) => up_to("rate", price.rate, RATE_MAX),
            Self::Credit(credit) => credit.check(),
            Self::Concession(concession) => concession.check(),
            Self::Prepayment(prepayment) => prepayment.check(),
            Self::Charge(charge) => {
                up_to("amount", charge.amount, AMOUNT_MAX).and(text("reason", &charge.reason))
            }
            Self::Claim(claim) => claim.check(),
            Self::Undelivered(row) => {
                if row.gpu_count == 0 {
                    return refuse("gpus", "the incident is on no GPU", "give 1 or more");
                }
                up_to("gpus", row.gpu_count.into(), GPU_COUNT_MAX.into())?;
                row.span.check_order().and(text("note", &row.note))
            }
            Self::Allocation(row) => row.check(),
            Self::Gpu(gpu) => {
                gpu.service.check_order()?;
                if gpu.installed > gpu.service.start {
                    let problem = "the GPU is installed after it enters service";
                    return Err(Invalid::new(problem, "correct installed or start").at("installed"));
                }
                text("site", &gpu.site).and(text("serial", &gpu.serial))
            }
            Self::Registration(registration) => text("serial", &registration.serial),
            Self::Caveat(it) => {
                up_to("gpus", it.gpu_count.into(), GPU_COUNT_MAX.into())?;
                text("account", &it.account).and(text("message", &it.message)).and(it.span.check_order())
            }
            Self::Incident(Incident { target: Target::Model(_), .. }) => {
                refuse("target", "an incident cannot be on a model", "name a GPU, a node, a rack or a site")
            }
            Self::Incident(row) => row.span.check_order().and(text("note", &row.note)),
            Self::Instance(instance) => text("profile", &instance.partition.profile),
            Self::Fault(fault) => fault.span.check_order().and(text("evidence", &fault.evidence)),
            Self::Business(it) => it.check(),
            Self::ModelName(_) | Self::SampleImport(_) => Ok(()),
        }
    }

    /// Checks what only makes sense given the contract: its currency, and its `billing_start`.
    pub fn check_against(&self, contract: &Contract) -> Checked {
        let currency = contract.currency;
        match self {
            Self::Credit(it) => {
                whole(if it.is_in_hours { "hours" } else { "amount" }, Some(it.size), it.unit(currency))?;
                whole("opening", it.opening, it.unit(currency))?;
                opens_before_billing(it.opening, it.start, contract)
            }
            Self::Prepayment(it) => {
                whole("amount", Some(it.amount), currency)?;
                whole("per_period", it.per_period, currency)?;
                whole("schedule", it.schedule.iter().map(|it| it.amount), currency)?;
                whole("refund", it.refunds.iter().map(|it| it.amount), currency)?;
                whole("opening", it.opening, currency)?;
                opens_before_billing(it.opening, it.start, contract)
            }
            Self::Concession(Concession { value: ConcessionValue::Amount(amount), .. }) => {
                whole("amount", Some(*amount), currency)
            }
            Self::Charge(it) => whole("amount", Some(it.amount), currency),
            Self::Claim(it) => whole("amount", it.amount, currency).and(whole(
                "approved_amount",
                it.approved_amount,
                currency,
            )),
            _ => Ok(()),
        }
    }
}

pub(crate) fn check_account(account: &str) -> Checked {
    if has_control(account) {
        return refuse(
            "account",
            &format!("{} holds a control character", crate::quote(account)),
            "remove it",
        );
    }
    Ok(())
}

impl Allocation {
    fn check(&self) -> Checked {
        let count_fits = match (&self.target, self.gpu_count) {
            (Target::Rack(_) | Target::Site(_), _) => {
                return refuse("target", "a rack or a site cannot be allocated", "name its nodes");
            }
            (Target::Gpu(_) | Target::Node(_), None) => true,
            (Target::Node(_), Some(count)) => (1..=NODE_GPUS_MAX).contains(&count),
            (Target::Model(_), Some(count)) => (1..=GPU_COUNT_MAX).contains(&count),
            (Target::Gpu(_), Some(_)) | (Target::Model(_), None) => false,
        };
        let mig_slices = self.count_details.as_ref().and_then(|details| details.mig_slices);
        if !count_fits && matches!(self.target, Target::Model(_)) {
            refuse("gpus", "a row with no GPU and no node needs a count", "give 1 or more")
        } else if !count_fits {
            let problem = format!("a count is of 1 to {NODE_GPUS_MAX} GPUs on a node");
            refuse("gpus", &problem, "name the node and no GPU, or leave the count out")
        } else if self.count_details.is_some()
            && (self.gpu_count.is_none() || !matches!(self.target, Target::Node(_)))
        {
            refuse(
                "gpus",
                "a type, slices or a job describe a count on a node",
                "give both, or leave those out",
            )
        } else if mig_slices.is_some_and(|slices| !(1..=MIG_SLICES_MAX).contains(&slices)) {
            refuse("mig_slices", "it is out of range", &format!("give 1 to {MIG_SLICES_MAX}"))
        } else if self.account.len() > ACCOUNT_BYTES_MAX {
            refuse("account", "it is too long", "shorten it")
        } else if self.session.is_some() && self.kind != AllocationKind::Use {
            refuse("session", &format!("a {} row is never rounded", self.kind), "leave the session out")
        } else {
            self.span.check_order().and(text("workload", &self.workload))
        }
    }
}

impl Contract {
    fn check(&self) -> Checked {
        text("customer", &self.customer)?;
        self.term.check_order()?;
        length("increment", self.increment)?;
        length("minimum", self.minimum)?;
        length("cancellation_notice", self.cancellation_notice.unwrap_or(0))?;
        up_to("support_cost", self.support_cost, RATE_MAX)?;
        list("reservation", &self.reservations, ("id", |it| it.id.as_ref()), Reservation::check)?;
        up_to("delay_credit", self.delay_credit, MULTIPLIER_MAX * 100)?;
        if !(1..=31).contains(&self.billing_day) {
            return refuse("billing_day", "no month has this day", "give 1 to 31");
        }
        list("amendment", &self.amendments, ("period", |it| Some(it.period)), Amendment::check)?;
        list("commitment", &self.commitments, ("id", |it| Some(&it.id)), |it| it.check(self))?;
        list(
            "price",
            &self.prices,
            ("model and start", |it| Some((&it.model, it.start, it.kind))),
            |price| up_to("rate", price.rate, RATE_MAX),
        )?;
        self.sla.as_ref().map_or(Ok(()), Sla::check).map_err(|fault| fault.at("sla"))
    }
}

impl Reservation {
    fn check(&self) -> Checked {
        up_to("gpus", self.gpu_count.into(), GPU_COUNT_MAX.into())?;
        match self.fee {
            Fee::PerGpuHour(rate) => up_to("rate", rate, RATE_MAX)?,
            Fee::PerPeriod(_) if self.gpu_count == 0 => {
                refuse("gpus", "a monthly fee needs GPUs", "give 1 or more")?
            }
            Fee::PerPeriod(fee) => up_to("monthly_fee", fee, AMOUNT_MAX)?,
        }
        dates(self.start, self.end)
    }
}

impl Sla {
    fn check(&self) -> Checked {
        length("minimum_outage", self.minimum_outage)?;
        length("claim_window", self.claim_window.unwrap_or(0))?;
        up_to("cap", self.cap, MULTIPLIER_MAX * 100)?;
        if self.tolerated_node_count > 0 && !matches!(self.unit, SlaUnit::Rack | SlaUnit::Cluster) {
            let problem = format!("a {} unit tolerates no nodes", self.unit);
            return Err(
                Invalid::new(problem, "remove it, or use the unit rack or cluster").at("tolerated_nodes")
            );
        }
        match &self.remedy {
            Remedy::Multiplier(multiplier) => up_to("multiplier", *multiplier, MULTIPLIER_MAX),
            Remedy::Tiers(tiers) => list("tiers", tiers, ("", |_| None::<()>), |tier| {
                up_to("below", tier.below, 100).and(up_to("credit", tier.credit, MULTIPLIER_MAX * 100))
            }),
        }
    }
}

impl Credit {
    fn check(&self) -> Checked {
        up_to(if self.is_in_hours { "hours" } else { "amount" }, self.size, AMOUNT_MAX)?;
        part_of("opening", self.opening, self.size)?;
        list("models", &self.models, ("model", Some), |_| Ok(()))?;
        dates(self.start, self.end)
    }
}

impl Concession {
    fn check(&self) -> Checked {
        text("reason", &self.reason)?;
        match self.value {
            ConcessionValue::Amount(amount) => up_to("amount", amount, AMOUNT_MAX),
            ConcessionValue::PercentOfGross(percent) => up_to("percent", percent, 100),
            ConcessionValue::Hours(hours, _) => up_to("hours", hours, RATE_MAX),
        }
    }
}

impl Amendment {
    fn check(&self) -> Checked {
        length("increment", self.increment.unwrap_or(0))?;
        length("minimum", self.minimum.unwrap_or(0))?;
        self.sla.iter().flatten().try_for_each(Sla::check).map_err(|fault| fault.at("sla"))
    }
}

impl Commitment {
    fn check(&self, contract: &Contract) -> Checked {
        for (field, amount) in
            [("amount", self.amount), ("monthly_minimum", self.monthly_minimum), ("opening", self.opening)]
        {
            amount_if_any(field, amount).and(whole(field, amount, contract.currency))?;
        }
        part_of("opening", self.opening, self.amount.unwrap_or_default())?;
        opens_before_billing(self.opening, self.start, contract)?;
        dates(self.start, self.end)?;
        let span = contract.within_term(self.start, self.end);
        let overlaps =
            |other: &Self| other.id != self.id && contract.within_term(other.start, other.end).overlaps(span);
        if self.amount.or(self.monthly_minimum).is_none() {
            refuse("amount", "the commitment has no amount and no monthly_minimum", "give one or both")
        } else if self.amount.is_some() && span.end.bounded().is_none() {
            refuse(
                "end",
                "with no end, the amount would never be trued up",
                "give the commitment or the contract an end",
            )
        } else if self.amount.is_some()
            && self.opening.is_none()
            && contract.predates_billing(self.start)
            && contract.period_span(contract.first_period()).start < span.end
        {
            refuse(
                "opening",
                "what was spent before billing_start would be billed again",
                "give what was then left to spend",
            )
        } else if contract.commitments.iter().any(overlaps) {
            refuse(
                "start",
                "it overlaps another commitment, so spend would count twice",
                "give them separate dates",
            )
        } else {
            Ok(())
        }
    }
}

impl Prepayment {
    fn check(&self) -> Checked {
        up_to("amount", self.amount, AMOUNT_MAX)?;
        part_of("per_period", self.per_period, self.amount)?;
        part_of("opening", self.opening, self.amount)?;
        for (field, instalments) in [("schedule", &self.schedule), ("refund", &self.refunds)] {
            list(field, instalments, ("", |_| None::<()>), |it: &Instalment| {
                up_to("amount", it.amount, AMOUNT_MAX)
            })?;
            part_of(field, Some(instalments.iter().map(|it| it.amount).sum::<Decimal>()), self.amount)?;
        }
        Ok(())
    }
}

impl Claim {
    fn check(&self) -> Checked {
        amount_if_any("amount", self.amount)?;
        amount_if_any("approved_amount", self.approved_amount)?;
        if self.approved_amount.is_some() && self.decision != Decision::Approved {
            return refuse(
                "approved_amount",
                "the claim is not approved",
                "remove it, or make the decision approved",
            );
        }
        Ok(())
    }
}
