//! The rules that a fact must meet, however it arrives. The limits also keep all arithmetic in range.

use std::collections::HashSet;
use std::hash::Hash;

use rust_decimal::Decimal;

use super::{Change, Concession, ConcessionValue, Contract, Credit, Fact, Remedy, Reservation, Sla, SlaUnit};
use crate::{Currency, DAY, Instant, Invalid, Millis, Span};

const TEXT_BYTES_MAX: usize = 4000;
const LIST_LENGTH_MAX: usize = 1000;
const GPU_COUNT_MAX: u32 = 10_000_000;
const RATE_MAX: i64 = 1_000_000_000_000;
const AMOUNT_MAX: i64 = 1_000_000_000_000_000_000;
const MULTIPLIER_MAX: i64 = 10_000;
const LENGTH_DAYS_MAX: i64 = 3660;

type Checked = Result<(), Invalid>;

fn text(field: &str, value: &str) -> Checked {
    if value.len() > TEXT_BYTES_MAX {
        return Err(
            Invalid::new(format!("the text is longer than {TEXT_BYTES_MAX} bytes"), "shorten it").at(field)
        );
    }
    Ok(())
}

fn up_to(field: &str, value: Decimal, max: i64) -> Checked {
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

fn dates(start: Option<Instant>, end: Option<Instant>) -> Checked {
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

impl Change {
    pub fn check(&self) -> Checked {
        text("reason", &self.reason)?;
        text("reference", &self.reference)?;
        if self.revision < 0 {
            return Err(Invalid::new("the revision is negative", "give 0 or more").at("revision"));
        }
        self.fact.as_ref().map_or(Ok(()), Fact::check)
    }
}

impl Fact {
    fn check(&self) -> Checked {
        match self {
            Self::Contract(contract) => contract.check(),
            Self::Price(price) => up_to("rate", price.rate, RATE_MAX),
            Self::Credit(credit) => credit.check(),
            Self::Concession(concession) => concession.check(),
            Self::Prepayment(prepayment) => up_to("amount", prepayment.amount, AMOUNT_MAX),
            Self::Gpu(gpu) => {
                gpu.service.check_order()?;
                if gpu.installed > gpu.service.start {
                    let problem = "the GPU is installed after it enters service";
                    return Err(Invalid::new(problem, "correct installed or start").at("installed"));
                }
                text("site", &gpu.site).and(text("serial", &gpu.serial))
            }
            Self::Registration(registration) => text("serial", &registration.serial),
            Self::Allocation(row) => row.span.check_order().and(text("workload", &row.workload)),
            Self::Incident(row) => row.span.check_order().and(text("note", &row.note)),
            Self::ModelName(_) | Self::SampleImport(_) => Ok(()),
        }
    }

    /// Checks the amounts that only make sense in the contract's currency.
    pub fn check_amounts(&self, currency: Currency) -> Checked {
        let amount = match self {
            Self::Credit(credit) => credit.amount,
            Self::Prepayment(prepayment) => prepayment.amount,
            Self::Concession(Concession { value: ConcessionValue::Amount(amount), .. }) => *amount,
            _ => return Ok(()),
        };
        currency.check_whole(amount).map_err(|fault| fault.at("amount"))
    }
}

impl Contract {
    fn check(&self) -> Checked {
        text("customer", &self.customer)?;
        self.term.check_order()?;
        length("increment", self.increment)?;
        length("minimum", self.minimum)?;
        up_to("support_cost", self.support_cost, RATE_MAX)?;
        list("reservation", &self.reservations, ("id", |it| it.id.as_ref()), Reservation::check)?;
        list("price", &self.prices, ("model and start", |it| Some((&it.model, it.start))), |price| {
            up_to("rate", price.rate, RATE_MAX)
        })?;
        self.sla.as_ref().map_or(Ok(()), Sla::check).map_err(|fault| fault.at("sla"))
    }
}

impl Reservation {
    fn check(&self) -> Checked {
        up_to("gpus", self.gpu_count.into(), GPU_COUNT_MAX.into())?;
        up_to("rate", self.rate, RATE_MAX)?;
        dates(self.start, self.end)
    }
}

impl Sla {
    fn check(&self) -> Checked {
        length("minimum_outage", self.minimum_outage)?;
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
        up_to("amount", self.amount, AMOUNT_MAX)?;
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
        }
    }
}
