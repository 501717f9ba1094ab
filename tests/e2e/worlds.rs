//! Small, seeded, awkward fleets: three months around a clock change, with everything overlapping.

use gpuledger_core::facts::*;
use gpuledger_core::{
    DAY, Device, GpuId, HOUR, Instant, MINUTE, Millis, Model, Period, Sample, Series, Span, Utilization, Zone,
};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rust_decimal::Decimal;

pub(crate) const CONTRACTS: [&str; 2] = ["acme", "borealis"];
pub(crate) const GPU_COUNT: usize = 6;
const MODELS: [&str; 2] = ["H100", "A100"];

pub(crate) fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: impl AsRef<str>) -> T {
    text.as_ref().parse().unwrap()
}

pub(crate) fn months() -> (Period, Period) {
    (name("2026-02"), name("2026-04"))
}

pub(crate) fn gpu(index: usize) -> GpuId {
    name(format!("gpu-{index}"))
}

pub(crate) fn beginning() -> Instant {
    months().0.span(&Zone::default()).start
}

pub(crate) struct Dice(pub(crate) ChaCha8Rng);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub(crate) fn below(&mut self, limit: i64) -> i64 {
        self.0.random_range(0..limit)
    }

    pub(crate) fn one_in(&mut self, count: i64) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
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

    pub(crate) fn instant(&mut self) -> Instant {
        beginning() + DAY + self.length(80 * DAY)
    }

    pub(crate) fn span(&mut self, length_max: Millis) -> Span {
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
            minimum_outage: self.pick(&[0, HOUR]),
            tolerated_node_count: 0,
            excused: self.pick(Excused::ALL),
            cap: self.pick(&[100, 20]).into(),
        }
    }

    pub(crate) fn contract(&mut self, id: &str) -> Contract {
        let start = beginning() + DAY + self.pick(&[0, 0, 12, 35]) * DAY;
        let end = self.one_in(3).then(|| start + DAY + self.length(60 * DAY));
        Contract {
            zone: name(self.pick(&["UTC", "America/New_York", "Asia/Kathmandu"])),
            netting: self.pick(Netting::ALL),
            increment: self.pick(&[0, 15 * MINUTE]),
            minimum: self.pick(&[0, 2 * HOUR]),
            support_cost: self.rate(),
            reservations: self.some(2, |dice, _| {
                let dates = dice.maybe(|dice| dice.span(40 * DAY));
                let (start, end) = dates.map(|it| (it.start, it.end)).unzip();
                let (model, gpu_count, rate) = (dice.model(), dice.below(3) as u32, dice.rate());
                Reservation { id: None, model, gpu_count, rate, start, end }
            }),
            prices: self.some(1, |dice, _| ContractPrice {
                model: dice.model(),
                start: dice.maybe(Self::instant),
                rate: dice.rate(),
            }),
            sla: (!self.one_in(4)).then(|| self.sla()),
            ..Contract::new(name(id), Span::open_ended(start, end))
        }
    }

    /// Ids are few, so that many of these amend an earlier one.
    pub(crate) fn fact(&mut self) -> Fact {
        let contract = name(self.pick(&CONTRACTS));
        let (few, many) = (name(self.below(2).to_string()), Some(name(self.below(20).to_string())));
        match self.below(12) {
            0 => Fact::Price(Price {
                model: self.model(),
                currency: Default::default(),
                start: Some(self.instant()),
                rate: self.rate(),
            }),
            1 => {
                let (start, end) =
                    self.maybe(|dice| dice.span(50 * DAY)).map(|it| (it.start, it.end)).unzip();
                let models = self.some(1, |dice, _| dice.model());
                let (amount, priority) = (self.amount(), self.below(2) as i32);
                Fact::Credit(Credit { contract, id: few, amount, start, end, priority, models })
            }
            2 => {
                let values =
                    [ConcessionValue::Amount(self.amount()), ConcessionValue::PercentOfGross(self.rate())];
                let (period, value) =
                    (Period::containing(self.instant(), &Zone::default()), self.pick(&values));
                Fact::Concession(Concession { contract, id: few, period, value, reason: String::new() })
            }
            3 => {
                let (amount, start) = (self.amount(), self.maybe(Self::instant));
                Fact::Prepayment(Prepayment { contract, id: few, amount, start })
            }
            4..=6 => Fact::Incident(Incident {
                id: many,
                target: self.target(),
                span: self.maybe_open(9 * DAY),
                cause: if self.one_in(2) { Cause::Provider } else { self.pick(Cause::ALL) },
                note: String::new(),
            }),
            _ => Fact::Allocation(Allocation {
                id: many,
                contract,
                target: self.target(),
                span: self.maybe_open(40 * DAY),
                share: name(self.pick(&["1", "1", "1/7", "0.5"])),
                kind: if self.one_in(6) { AllocationKind::Spare } else { AllocationKind::Use },
                workload: String::new(),
            }),
        }
    }

    /// List prices, GPUs of which some move or leave, and both contracts, then a few of every kind.
    pub(crate) fn facts(&mut self) -> Vec<Change> {
        let mut facts = Vec::new();
        for model in MODELS {
            let currency = Default::default();
            facts.push(Fact::Price(Price { model: name(model), currency, start: None, rate: self.rate() }));
        }
        for index in 0..GPU_COUNT {
            let moved = self.one_in(4).then(|| (self.below(3) as usize, self.maybe_open(40 * DAY)));
            for (node, service) in [(index / 2, Span::open_ended(beginning(), None))].into_iter().chain(moved)
            {
                facts.push(Fact::Gpu(Gpu {
                    id: gpu(index),
                    node: name(format!("node-{node}")),
                    model: name(MODELS[index / 4]),
                    service,
                    installed: service.start,
                    rack: Some(name(format!("rack-{}", node / 2))),
                    site: String::new(),
                    serial: String::new(),
                }));
            }
        }
        facts.extend(CONTRACTS.map(|id| Fact::Contract(Box::new(self.contract(id)))));
        facts.extend((0..25).map(|_| self.fact()));
        facts.into_iter().map(Change::from).collect()
    }

    /// A run of adjoining samples, some invalid. Separate runs overlap.
    pub(crate) fn series(&mut self) -> Series {
        let mut end = self.instant();
        let samples = self.some(12, |dice, _| {
            let span = Span::new(end, end + 2 + dice.length(3 * DAY));
            end = span.end;
            Sample::new(span, Utilization::from_basis_points(dice.below(11_000)))
        });
        Series {
            gpu: gpu(self.below(GPU_COUNT as i64) as usize),
            node: None,
            device: Device::default(),
            samples,
        }
    }
}
