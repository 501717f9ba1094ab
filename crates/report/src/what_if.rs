//! Own, rent or pay per token: the same demand under each, for one GPU's worth of capacity.

use gpuledger_core::exact::{self, Exact};
use num_traits::Signed;
use rust_decimal::Decimal;

use crate::measure::{MONTH, in_hours, level_payment, share};

const MONTHS_PER_QUARTER: u32 = 3;

/// The inputs of the model. The cost of capital and the fall of the price are in percent.
#[derive(Debug, Clone)]
pub struct Assumptions {
    /// What one GPU serves when it is fully busy.
    pub tokens_per_second: Decimal,
    pub purchase: Decimal,
    /// What an owned GPU costs each hour, busy or not: power, space and people.
    pub running_cost: Decimal,
    pub cost_of_capital: Decimal,
    /// How many quarters are compared. It is also the life of an owned GPU.
    pub quarter_count: u32,
    /// The rent for each hour, busy or not.
    pub rent: Decimal,
    /// The price of a million tokens in the first quarter.
    pub api_price: Decimal,
    /// How much that price falls from each quarter to the next.
    pub api_fall: Decimal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Own,
    Rent,
    Api,
}

impl Choice {
    pub const ALL: [Self; 3] = [Self::Own, Self::Rent, Self::Api];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Own => "own",
            Self::Rent => "rent",
            Self::Api => "api",
        }
    }
}

/// What each choice costs at one utilization. Each array is in the order of [`Choice::ALL`].
#[derive(Debug, Clone)]
pub struct Scenario {
    pub million_tokens: Exact,
    pub totals: [Exact; 3],
    pub per_million_tokens: [Exact; 3],
    pub cheapest: Choice,
    /// The cheapest choice if the API's price stayed where it is.
    pub cheapest_at_todays_price: Choice,
    /// The first quarter, counted from 1, in which the API costs less than both of the others.
    pub api_cheaper_from_quarter: Option<u32>,
}

fn cheapest(totals: &[Exact; 3]) -> Choice {
    // A tie goes to the choice that commits to least, which is the later one.
    Choice::ALL.into_iter().rev().min_by_key(|choice| &totals[*choice as usize]).unwrap_or(Choice::Api)
}

impl Assumptions {
    fn quarter_hours() -> Exact {
        in_hours(i64::from(MONTHS_PER_QUARTER) * MONTH)
    }

    /// What one quarter costs to own, and to rent.
    fn fixed_costs(&self) -> [Exact; 2] {
        let rate = exact::percent(self.cost_of_capital) / exact::whole(12);
        let instalment = level_payment(
            &exact::from_decimal(self.purchase),
            &rate,
            self.quarter_count * MONTHS_PER_QUARTER,
        );
        let running = exact::from_decimal(self.running_cost) * Self::quarter_hours();
        let rent = exact::from_decimal(self.rent) * Self::quarter_hours();
        [instalment * exact::whole(MONTHS_PER_QUARTER.into()) + running, rent]
    }

    /// The price of a million tokens in each quarter.
    fn api_prices(&self) -> impl Iterator<Item = Exact> {
        let kept = exact::whole(1) - exact::percent(self.api_fall);
        std::iter::successors(Some(exact::from_decimal(self.api_price)), move |price| Some(price * &kept))
            .take(self.quarter_count as usize)
    }

    /// The millions of tokens that one GPU serves in a quarter at full utilization.
    fn million_tokens(&self) -> Exact {
        exact::from_decimal(self.tokens_per_second) * Self::quarter_hours() * exact::fraction(3600, 1_000_000)
    }

    /// The costs at `utilization`, which is in percent.
    pub fn at(&self, utilization: Decimal) -> Scenario {
        let quarter_count = exact::whole(self.quarter_count.into());
        let quarterly_tokens = self.million_tokens() * exact::percent(utilization);
        let million_tokens = &quarterly_tokens * &quarter_count;

        let [own, rent] = self.fixed_costs();
        let totals_with_api = |api: Exact| [&own * &quarter_count, &rent * &quarter_count, api];
        let totals = totals_with_api(&quarterly_tokens * self.api_prices().sum::<Exact>());
        let totals_at_todays_price = totals_with_api(&million_tokens * exact::from_decimal(self.api_price));

        let cheaper_fixed_cost = (&own).min(&rent);
        let api_cheaper_from_quarter = (1..)
            .zip(self.api_prices())
            .find(|(_, price)| &quarterly_tokens * price < *cheaper_fixed_cost)
            .map(|(quarter, _)| quarter);
        Scenario {
            per_million_tokens: totals.each_ref().map(|total| share(total, &million_tokens)),
            cheapest: cheapest(&totals),
            cheapest_at_todays_price: cheapest(&totals_at_todays_price),
            api_cheaper_from_quarter,
            million_tokens,
            totals,
        }
    }

    /// The utilization above which owning, and renting, beat the API over the whole time. It may be above 1.
    pub fn break_even(&self) -> [Option<Exact>; 2] {
        let at_full = self.million_tokens() * self.api_prices().sum::<Exact>();
        self.fixed_costs().map(|cost| {
            at_full.is_positive().then(|| cost * exact::whole(self.quarter_count.into()) / &at_full)
        })
    }
}

/// The same assumptions at a low and at an expected utilization.
#[derive(Debug, Clone)]
pub struct Comparison {
    pub assumptions: Assumptions,
    pub pessimistic: Case,
    pub realistic: Case,
}

#[derive(Debug, Clone)]
pub struct Case {
    /// In percent.
    pub utilization: Decimal,
    pub scenario: Scenario,
}

impl Comparison {
    pub fn new(assumptions: Assumptions, pessimistic: Decimal, realistic: Decimal) -> Self {
        let case = |utilization: Decimal| Case { utilization, scenario: assumptions.at(utilization) };
        Self { pessimistic: case(pessimistic), realistic: case(realistic), assumptions }
    }

    /// Whether the cheapest choice depends on the utilization.
    pub fn flips(&self) -> bool {
        self.pessimistic.scenario.cheapest != self.realistic.scenario.cheapest
    }

    /// Whether, in either case, the cheapest choice depends on the fall of the API's price.
    pub fn flips_with_price_fall(&self) -> bool {
        let depends = |case: &Case| case.scenario.cheapest != case.scenario.cheapest_at_todays_price;
        depends(&self.pessimistic) || depends(&self.realistic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A busy GPU serves 3.6 million tokens an hour, which the API sells for 3.60. Renting costs 1.80 an hour.
    fn assumptions() -> Assumptions {
        Assumptions {
            tokens_per_second: 1000.into(),
            purchase: 1_000_000.into(),
            running_cost: Decimal::ZERO,
            cost_of_capital: Decimal::ZERO,
            quarter_count: 4,
            rent: Decimal::new(18, 1),
            api_price: Decimal::ONE,
            api_fall: Decimal::ZERO,
        }
    }

    #[test]
    fn the_choice_flips_at_the_break_even_utilization() {
        let [_, renting] = assumptions().break_even();
        assert_eq!(renting, Some(exact::percent(50.into())));

        let across = Comparison::new(assumptions(), 49.into(), 51.into());
        assert_eq!(
            (across.pessimistic.scenario.cheapest, across.realistic.scenario.cheapest),
            (Choice::Api, Choice::Rent)
        );
        assert!(across.flips());
        assert!(!Comparison::new(assumptions(), 51.into(), 90.into()).flips());
    }

    #[test]
    fn a_tie_goes_to_what_commits_to_least() {
        assert_eq!(assumptions().at(50.into()).cheapest, Choice::Api);
    }

    #[test]
    fn a_falling_price_can_decide_it() {
        let falling = Assumptions { api_fall: 50.into(), ..assumptions() };
        assert!(Comparison::new(falling, 60.into(), 60.into()).flips_with_price_fall());
        assert!(!Comparison::new(assumptions(), 60.into(), 60.into()).flips_with_price_fall());
    }
}
