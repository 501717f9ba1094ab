//! Small, seeded, awkward fleets: three months around a clock change, with everything overlapping.

mod deals;
mod world;

use gpuledger_core::facts::*;
use gpuledger_core::{
    ContractId, DAY, Device, GpuId, HOUR, Instant, MINUTE, Millis, Model, Period, Sample, Series, Span,
    Utilization, Zone,
};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rust_decimal::Decimal;

use deals::SITES;
pub use world::World;

pub const CONTRACTS: [&str; 2] = ["acme", "borealis"];
pub const GPU_COUNT: usize = 6;
const MODELS: [&str; 2] = ["H100", "A100"];

pub fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: impl AsRef<str>) -> T {
    text.as_ref().parse().unwrap()
}

pub fn months() -> (Period, Period) {
    (name("2026-02"), name("2026-04"))
}

pub fn gpu(index: usize) -> GpuId {
    name(format!("gpu-{index}"))
}

pub fn beginning() -> Instant {
    months().0.span(&Zone::default()).start
}

/// A wallet allows no schedule, so only one contract ever has either.
fn may_have_wallet(contract: &str) -> bool {
    contract == CONTRACTS[1]
}

pub struct Dice(pub ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, limit: i64) -> i64 {
        self.0.random_range(0..limit)
    }

    pub fn one_in(&mut self, count: i64) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(2).then(|| make(self))
    }

    fn some<T>(&mut self, count_max: i64, mut make: impl FnMut(&mut Self, i64) -> T) -> Vec<T> {
        (0..self.below(count_max + 1)).map(|index| make(self, index)).collect()
    }

    /// Often round, so that edges meet.
    fn length(&mut self, limit: Millis) -> Millis {
        let unit = self.pick(&[DAY, DAY, HOUR, 1]);
        self.below(limit) / unit * unit
    }

    pub fn instant(&mut self) -> Instant {
        beginning() + DAY + self.length(80 * DAY)
    }

    pub fn span(&mut self, length_max: Millis) -> Span {
        let start = self.instant();
        Span::new(start, start + 1 + self.length(length_max))
    }

    fn maybe_open(&mut self, length_max: Millis) -> Span {
        let span = self.span(length_max);
        if self.one_in(6) { Span::open_ended(span.start, None) } else { span }
    }

    fn rate(&mut self) -> Decimal {
        Decimal::new(self.below(9000), 3)
    }

    fn amount(&mut self) -> Decimal {
        Decimal::new(self.below(300_000), 2)
    }

    fn model(&mut self) -> Model {
        name(self.pick(&MODELS))
    }

    fn target(&mut self) -> Target {
        let index = self.below(GPU_COUNT as i64) as usize;
        if self.one_in(3) {
            Target::Node(name(format!("node-{}", index / 2)))
        } else {
            Target::Gpu(gpu(index))
        }
    }

    fn sla(&mut self) -> Sla {
        let tier = |below: i64, credit: i64| Tier { below: below.into(), credit: credit.into() };
        Sla {
            unit: self.pick(SlaUnit::ALL),
            remedy: self
                .pick(&[Remedy::Multiplier(3.into()), Remedy::Tiers(vec![tier(99, 10), tier(90, 30)])]),
            minimum_outage: self.pick(&[0, HOUR, 4 * DAY]),
            tolerated_node_count: 0,
            excused: self.pick(Excused::ALL),
            cap: self.pick(&[100, 20]).into(),
            claim_window: self.one_in(4).then_some(20 * DAY),
            unobserved: if self.one_in(5) { Unobserved::Down } else { Unobserved::Up },
            swaps: self.pick(&[None, Some(Swaps::SameUnit), Some(Swaps::SameUnit), Some(Swaps::Separate)]),
        }
    }

    fn period(&mut self) -> Period {
        Period::containing(self.instant(), &Zone::default())
    }

    pub fn amendment(&mut self) -> Amendment {
        Amendment {
            period: self.period(),
            netting: self.maybe(|dice| dice.pick(Netting::ALL)),
            increment: self.maybe(|dice| dice.pick(&[0, HOUR])),
            minimum: self.maybe(|dice| dice.pick(&[0, DAY])),
            sla: self.maybe(|dice| dice.maybe(Self::sla)),
        }
    }

    /// One stay of a GPU.
    pub fn stay(&mut self, index: usize, service: Option<Span>) -> Fact {
        let node = if service.is_some() { index / 2 } else { self.below(3) as usize };
        let service = service.unwrap_or_else(|| self.maybe_open(40 * DAY));
        Fact::Gpu(Gpu {
            id: gpu(index),
            node: name(format!("node-{node}")),
            model: name(MODELS[index / 4]),
            service,
            installed: service.start,
            rack: Some(name(format!("rack-{}", node / 2))),
            site: SITES[node % 2].to_owned(),
            serial: String::new(),
        })
    }

    pub fn contract(&mut self, id: &str) -> Contract {
        let start = beginning() + DAY + self.pick(&[0, 0, 12, 35]) * DAY;
        let end = self.one_in(3).then(|| start + DAY + self.length(60 * DAY));
        let mut contract = Contract {
            zone: name(self.pick(&["UTC", "America/New_York", "Asia/Kathmandu"])),
            netting: self.pick(Netting::ALL),
            increment: self.pick(&[0, 15 * MINUTE]),
            minimum: self.pick(&[0, 2 * HOUR, 90 * DAY]),
            support_cost: self.rate(),
            reservations: self.some(2, |dice, _| {
                let dates = dice.maybe(|dice| dice.span(40 * DAY));
                let (start, end) = dates.map(|it| (it.start, it.end)).unzip();
                let (model, gpu_count, rate) = (dice.model(), dice.below(3) as u32, dice.rate());
                let fee = if gpu_count > 0 && dice.one_in(3) {
                    Fee::PerPeriod(dice.amount())
                } else {
                    Fee::PerGpuHour(rate)
                };
                Reservation { id: None, model, gpu_count, fee, site: dice.site(), start, end }
            }),
            prices: self.some(1, |dice, _| {
                let Price { model, start, rates, kind, site, .. } = dice.price();
                ContractPrice { model, start: start.filter(|_| dice.one_in(2)), rates, kind, site }
            }),
            item_prices: self.some(1, |dice, _| dice.item_price()),
            has_wallet: may_have_wallet(id) && self.one_in(2),
            sla: (!self.one_in(4)).then(|| self.sla()),
            amendments: self.some(1, |dice, _| dice.amendment()),
            commitments: self.some(1, |dice, _| {
                let (span, amount) = (dice.span(60 * DAY), dice.amount() * Decimal::TEN);
                let (start, end, monthly_minimum) =
                    (Some(span.start), Some(span.end), dice.maybe(Self::amount));
                Commitment { id: name("c"), amount: Some(amount), monthly_minimum, start, end, opening: None }
            }),
            billing_day: self.pick(&[1, 1, 1, 15, 31]),
            billing_start: self.one_in(8).then(|| self.period()),
            delay_credit: self.pick(&[0, 50]).into(),
            ..Contract::new(name(id), Span::open_ended(start, end))
        };
        let billing_start = contract.billing_start.map(|period| contract.period_span(period).start);
        for commitment in contract.commitments.iter_mut().filter(|it| it.start < billing_start) {
            commitment.opening = commitment.amount;
        }
        contract
    }

    /// Ids are few, so that many of these amend an earlier one.
    pub fn fact(&mut self) -> Fact {
        let contract: ContractId = name(self.pick(&CONTRACTS));
        let (few, many) = (name(self.below(2).to_string()), Some(name(self.below(20).to_string())));
        let (amount, period, note) = (self.amount(), self.period(), String::new());
        match self.below(19) {
            0 => Fact::Price(self.price()),
            16 => Fact::ListedItem(ListedItem { currency: Default::default(), price: self.item_price() }),
            17 | 18 => Fact::ItemUse(self.item_use(contract)),
            1 => {
                let (start, end) =
                    self.maybe(|dice| dice.span(50 * DAY)).map(|it| (it.start, it.end)).unzip();
                let (models, priority) = (self.some(1, |dice, _| dice.model()), self.below(2) as i32);
                let (is_in_hours, overage_only) = (self.one_in(3), self.one_in(3));
                Fact::Credit(Credit {
                    contract,
                    id: few,
                    size: amount,
                    is_in_hours,
                    start,
                    end,
                    priority,
                    models,
                    overage_only,
                    opening: None,
                })
            }
            2 => {
                let hours = ConcessionValue::Hours(self.rate(), self.maybe(Self::model));
                let values =
                    [ConcessionValue::Amount(amount), ConcessionValue::PercentOfGross(self.rate()), hours];
                Fact::Concession(Concession {
                    contract,
                    id: few,
                    period,
                    value: self.pick(&values),
                    reason: note,
                })
            }
            3 => {
                let (start, third) = (self.maybe(Self::instant), (amount / Decimal::from(3)).trunc());
                let [schedule, refunds] = [(); 2]
                    .map(|()| self.some(1, |dice, _| Instalment { period: dice.period(), amount: third }));
                let is_drawn_freely = may_have_wallet(contract.as_str());
                let per_period = (self.one_in(3) && !is_drawn_freely).then_some(third);
                let schedule = if is_drawn_freely { Vec::new() } else { schedule };
                let end = self.one_in(3).then(|| start.unwrap_or(beginning()) + DAY + self.length(60 * DAY));
                Fact::Prepayment(Prepayment {
                    contract,
                    id: few,
                    amount,
                    start,
                    end,
                    per_period,
                    schedule,
                    refunds,
                    opening: None,
                })
            }
            4 => Fact::Charge(Charge { contract, id: few, period, amount, reason: note }),
            5 => {
                let (made, decision) = (self.instant(), self.pick(Decision::ALL));
                let amount = self.one_in(3).then_some(amount);
                Fact::Claim(Claim { contract, period, made, amount, decision, approved_amount: None })
            }
            6 => {
                let (model, gpu_count, span) =
                    (self.model(), 1 + self.below(2) as u32, self.maybe_open(20 * DAY));
                Fact::Undelivered(Undelivered {
                    id: many,
                    contract,
                    model,
                    gpu_count,
                    site: self.site(),
                    span,
                    cause: self.pick(Cause::ALL),
                    note,
                })
            }
            7..=9 => {
                let cause = if self.one_in(2) { Cause::Provider } else { self.pick(Cause::ALL) };
                Fact::Incident(Incident {
                    id: many,
                    target: self.target(),
                    span: self.maybe_open(9 * DAY),
                    cause,
                    note,
                })
            }
            _ => {
                let kind = if self.one_in(3) { self.pick(AllocationKind::ALL) } else { AllocationKind::Use };
                let target = self.target();
                let gpu_count =
                    (matches!(target, Target::Node(_)) && self.one_in(2)).then(|| self.pick(&[1, 2, 3, 9]));
                Fact::Allocation(Allocation {
                    id: many,
                    contract,
                    target,
                    span: self.maybe_open(40 * DAY),
                    share: name(self.pick(&["1", "1", "1/7", "0.5"])),
                    kind,
                    workload: note,
                    billed_as: self.one_in(6).then(|| self.model()),
                    session: (kind == AllocationKind::Use && self.one_in(2)).then_some(few),
                    gpu_count,
                    account: String::new(),
                    count_details: Default::default(),
                    labels: self.labels(),
                    requested: None,
                    replaces: (kind == AllocationKind::Use && self.one_in(5))
                        .then(|| name(self.below(20).to_string())),
                })
            }
        }
    }

    /// List prices, GPUs of which some move or leave, and both contracts, then a few of every kind.
    /// The last two GPUs are in the inventory only sometimes.
    pub fn facts(&mut self) -> Vec<Change> {
        let mut facts = Vec::new();
        for (model, kind) in
            MODELS.iter().flat_map(|model| PriceKind::ALL.iter().map(move |kind| (model, *kind)))
        {
            facts.push(Fact::Price(Price {
                model: name(model),
                currency: Default::default(),
                start: None,
                rates: self.rates(kind),
                kind,
                site: None,
            }));
        }
        for index in 0..self.pick(&[GPU_COUNT, GPU_COUNT - 2]) {
            facts.push(self.stay(index, Some(Span::open_ended(beginning(), None))));
            facts.extend(self.one_in(4).then(|| self.stay(index, None)));
        }
        facts.extend(CONTRACTS.map(|id| Fact::Contract(Box::new(self.contract(id)))));
        facts.extend((0..36).map(|_| self.fact()));
        facts.into_iter().map(Change::from).collect()
    }

    /// A run of adjoining samples, some invalid. Separate runs overlap.
    pub fn series(&mut self) -> Series {
        let mut end = self.instant();
        let samples = self.some(12, |dice, _| {
            let span = Span::new(end, end + 2 + dice.length(3 * DAY));
            end = span.end;
            Sample::new(span, Utilization::from_basis_points(dice.below(11_000)))
        });
        let index = self.below(GPU_COUNT as i64) as usize;
        let device = Device { product_name: Some(name(MODELS[index / 4])), ..Device::default() };
        Series { gpu: gpu(index), node: Some(name(format!("node-{}", index / 2))), device, samples }
    }
}
