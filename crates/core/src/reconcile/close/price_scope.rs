//! Which list prices and model names bear on a contract's statement. A customer sees no others, so neither a
//! coming price nor a model that is not yet announced, nor what is planned for its later statements.

use std::collections::{BTreeMap, BTreeSet};

use crate::book::{Book, Recorded, Topic};
use crate::facts::{AllocationKind, Contract, Fact, FactName, Gpu, ListedItem, Price, PriceKind};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::Holdings;
use crate::values::{Instant, ItemName, Model, Site, Span};

/// What a contract reserved, held and used in the time that a statement works out.
pub(super) struct PriceScope<'a> {
    book: &'a Book,
    contract: &'a Contract,
    worked_out: Span,
    /// The end of the statement's period.
    until: Instant,
    now: Instant,
    /// For each model and kind of price, the sites at which it was wanted.
    wanted: BTreeMap<(Model, PriceKind), BTreeSet<Site>>,
    items: BTreeSet<&'a ItemName>,
    /// The names that the inventory and telemetry give the contract's GPUs.
    product_names: BTreeSet<Model>,
}

impl<'a> PriceScope<'a> {
    /// The scope of the periods from where `holdings` resume up to `until`.
    pub(super) fn new(context: &Context<'a>, holdings: &Holdings<'a>, until: Instant) -> Self {
        let contract = holdings.contract;
        let first = holdings.resumed_period().unwrap_or(contract.first_period());
        let worked_out = Span::new(contract.period_span(first).start, until).clip(contract.term);

        let mut wanted: BTreeMap<(Model, PriceKind), BTreeSet<Site>> = BTreeMap::new();
        for reservation in &contract.reservations {
            if contract.span_of(reservation).overlaps(worked_out) {
                let sites = wanted.entry((reservation.model.clone(), PriceKind::OnDemand)).or_default();
                sites.extend(reservation.site.clone());
            }
        }
        let mut held: BTreeSet<(&Model, &str, bool)> = BTreeSet::new();
        let mut product_names: BTreeSet<&Model> = BTreeSet::new();
        // A drained GPU counts under an SLA after its use has ended, so names go back to the horizon.
        for holding in holdings.by_gpu.values().flatten().filter(|holding| holding.span.start < until) {
            product_names.insert(&holding.stay.model_name);
            if holding.span.overlaps(worked_out) {
                held.insert((&holding.model, &holding.stay.site, holding.kind == AllocationKind::Spot));
            }
        }
        for (model, site, is_spot) in held {
            // The on-demand list price values all hours, for the discount and the ratios.
            for kind in [PriceKind::OnDemand].into_iter().chain(is_spot.then_some(PriceKind::Spot)) {
                wanted.entry((model.clone(), kind)).or_default().extend(Site::named(site));
            }
        }

        let uses = context.book.item_uses(&contract.id, worked_out.start).map(|(_, used)| used);
        let items = uses.filter(|used| used.span().overlaps(worked_out)).map(|used| &used.item).collect();
        let product_names = product_names.into_iter().cloned().collect();
        Self {
            book: context.book,
            contract,
            worked_out,
            until,
            now: context.now,
            wanted,
            items,
            product_names,
        }
    }

    /// Takes in the name of a GPU that the contract's counts could have been on.
    pub(super) fn add_product_name(&mut self, name: &Model) {
        if !self.product_names.contains(name) {
            self.product_names.insert(name.clone());
        }
    }

    pub(super) fn has_product_name(&self, name: &Model) -> bool {
        self.product_names.contains(name)
    }

    /// Whether the inventory's `row` is of a GPU that has not come yet, and that changes nothing by being listed.
    pub(super) fn is_still_to_come(&self, row: &Gpu) -> bool {
        let book = self.book;
        let has_come = |gpu| book.inventory_rows(gpu).any(|other| other.service.start <= self.now);
        let is_in_node = |other: &Gpu| other.node == row.node && other.service.start <= self.now;
        // Any row sets a GPU's registrations aside, and a node's first makes its registered GPUs unlisted.
        row.service.start > self.now
            && !has_come(&row.id)
            && book.registrations(&row.id).next().is_none()
            && book.gpus_of(&row.node).any(|gpu| book.inventory_rows(gpu).any(is_in_node))
    }

    /// Whether `fact` is a concession or a charge that a later statement bills.
    pub(super) fn is_for_later(&self, fact: &Fact) -> bool {
        let contract = self.contract;
        let billed_in = match fact {
            Fact::Concession(concession) => Some(concession.period).filter(|period| contract.bills(*period)),
            Fact::Charge(charge) => contract.nearest_period(charge.period),
            _ => None,
        };
        billed_in.is_some_and(|period| contract.period_span(period).start >= self.until)
    }

    /// Whether `price` sets a rate, or since the contract's last close has decided what its GPUs are billed as.
    pub(super) fn has_price(&self, price: &Price) -> bool {
        let has_changed_model = || {
            self.depends_on_being_priced(&price.model)
                && self.book.last_closed(&self.contract.id).is_some_and(|last| {
                    self.book.list_prices(&price.model).next().is_some()
                        == self.book.list_prices_at(&price.model, last.position).is_empty()
                })
        };
        self.sets_a_rate(price) || has_changed_model()
    }

    fn sets_a_rate(&self, price: &Price) -> bool {
        let Some(sites) = self.wanted.get(&(price.model.clone(), price.kind)) else { return false };
        let is_alike = |other: &&Price| {
            (other.currency, other.kind, &other.site) == (price.currency, price.kind, &price.site)
        };
        let alike = self.book.list_prices(&price.model).map(|(_, other)| other).filter(is_alike);
        price.currency == self.contract.currency
            && price.site.as_ref().is_none_or(|site| sites.contains(site))
            && self.is_in_force(price.start, alike.map(|other| other.start))
    }

    pub(super) fn has_item_price(&self, listed: &ListedItem) -> bool {
        let all = self.book.listed_item_prices(&listed.price.item).map(|(_, other)| other);
        let alike = all.filter(|other| other.currency == listed.currency);
        listed.currency == self.contract.currency
            && self.items.contains(&listed.price.item)
            && self.is_in_force(listed.price.start, alike.map(|other| other.price.start))
    }

    /// Whether a price from `start` is in force at any time that is worked out, given when `others` start.
    fn is_in_force(&self, start: Option<Instant>, mut others: impl Iterator<Item = Option<Instant>>) -> bool {
        start < Some(self.worked_out.end)
            && !others.any(|other| start < other && other <= Some(self.worked_out.start))
    }

    /// A product name that has any list price is billed as it stands, and not as the model that it maps to.
    fn depends_on_being_priced(&self, name: &Model) -> bool {
        self.product_names.contains(name) && self.book.is_mapped_to_another(name)
    }

    /// For each product name that is billed as it stands, the earliest price that shows so: now, and at the
    /// contract's last close. One that no longer stands comes with the position and entry that replaced it.
    pub(super) fn witnesses(&self) -> Vec<Witness<'a>> {
        let start_of = |recorded: &&Recorded| match &recorded.fact {
            Fact::Price(price) => (price.start, recorded.entry),
            _ => (None, recorded.entry),
        };
        let book = self.book;
        let last = book.last_closed(&self.contract.id).map(|last| last.position);
        let mut witnesses = Vec::new();
        for name in self.product_names.iter().filter(|name| self.depends_on_being_priced(name)) {
            for position in [i64::MAX].into_iter().chain(last) {
                let Some(price) = book.list_prices_at(name, position).into_iter().min_by_key(start_of) else {
                    continue;
                };
                let mut later = book.revisions_after(position, &Topic::Everyone);
                let replacing =
                    later.find(|revision| revision.old.as_ref().is_some_and(|old| old.entry == price.entry));
                let replaced = replacing.map(|revision| (revision.entry, revision.position));
                witnesses.push(Witness { name: &price.name, entry: price.entry, replaced });
            }
        }
        witnesses
    }
}

/// A version of a price that a statement rests on only because it exists.
pub(super) struct Witness<'a> {
    pub(super) name: &'a FactName,
    pub(super) entry: u64,
    /// The entry that replaced it, and that entry's position.
    pub(super) replaced: Option<(u64, i64)>,
}
