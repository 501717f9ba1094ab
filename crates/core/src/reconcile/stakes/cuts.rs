//! Changes of rates and terms in a customer's favour. What they come to depends on use that is still to come.

use std::collections::BTreeSet;

use rust_decimal::Decimal;

use super::owed::hourly_rate;
use crate::book::Book;
use crate::facts::{Contract, Fact, PriceTier, Reservation};
use crate::reconcile::pricing::{Rate, Tariff, item_tariffs, tariffs};
use crate::values::{Currency, Instant, ItemName, Model, Site, Span, exact};

/// A rate that is lower than it was.
pub(crate) struct Cut {
    /// The first instant for which it is.
    pub(crate) start: Instant,
    /// Such as "the on-demand rate of H100 goes from 3.00 USD to 2.50 USD".
    pub(crate) words: String,
}

/// A book, and one fact as it stands there.
pub(crate) type Side<'a> = (&'a Book, Option<&'a Fact>);

/// The rates within `span` that are cut when a contract or a list price goes from `old` to `new`.
pub(crate) fn rate_cuts(old: Side, new: Side, span: Span) -> Vec<Cut> {
    let books = [old.0, new.0];
    match (old.1, new.1, new.1.or(old.1)) {
        (Some(Fact::Contract(old)), Some(Fact::Contract(new)), _) => {
            // The old term is no bound, or a contract could be ended in one write and renewed for less in the next.
            let span = span.clip(new.term);
            let terms = [old.as_ref(), new.as_ref()];
            let models =
                BTreeSet::from_iter(terms.iter().flat_map(|side| &side.prices).map(|price| &price.model));
            let items =
                BTreeSet::from_iter(terms.iter().flat_map(|side| &side.item_prices).map(|price| &price.item));
            let of_models = models.into_iter().flat_map(|model| model_cuts(books, terms, model, span));
            of_models.chain(items.into_iter().filter_map(|item| item_cut(books, terms, item, span))).collect()
        }
        (.., Some(Fact::Price(price))) => {
            on_list_terms(price.currency, |terms| model_cuts(books, terms, &price.model, span))
        }
        (.., Some(Fact::ListedItem(listed))) => on_list_terms(listed.currency, |terms| {
            Vec::from_iter(item_cut(books, terms, &listed.price.item, span))
        }),
        _ => Vec::new(),
    }
}

/// Finds the cuts of a contract that has no prices of its own.
fn on_list_terms(currency: Currency, find: impl FnOnce([&Contract; 2]) -> Vec<Cut>) -> Vec<Cut> {
    let Ok(id) = "listed".parse() else { return Vec::new() };
    let anyone = Contract { currency, ..Contract::new(id, Span::ALWAYS) };
    find([&anyone, &anyone])
}

fn model_cuts(books: [&Book; 2], terms: [&Contract; 2], model: &Model, span: Span) -> Vec<Cut> {
    let listed = books.iter().flat_map(|book| book.list_prices(model)).map(|(_, price)| price.site.as_ref());
    let own = terms.iter().flat_map(|side| &side.prices).map(|price| price.site.as_ref());
    let sites: BTreeSet<Option<&Site>> = listed.chain(own).chain([None]).collect();

    let currency = terms[1].currency;
    let mut cuts = Vec::new();
    for site in sites {
        let sides = [0, 1].map(|side| tariffs(books[side], Some(terms[side]), currency, (model, site), span));
        let place = site.map(|site| format!(" at {site}")).unwrap_or_default();
        cuts.extend(first_cut(
            &sides,
            |tariff| &tariff.on_demand,
            &format!("the on-demand rate of {model}{place}"),
            currency,
        ));
        cuts.extend(first_cut(
            &sides,
            |tariff| &tariff.spot,
            &format!("the spot rate of {model}{place}"),
            currency,
        ));
    }
    cuts
}

fn item_cut(books: [&Book; 2], terms: [&Contract; 2], item: &ItemName, span: Span) -> Option<Cut> {
    let sides = [0, 1].map(|side| item_tariffs(books[side], terms[side], item, span));
    first_cut(&sides, |tariff| &tariff.on_demand, &format!("the rate of {item}"), terms[1].currency)
}

fn first_cut(
    [old, new]: &[Vec<Tariff>; 2],
    rate_of: fn(&Tariff) -> &Option<Rate>,
    what: &str,
    currency: Currency,
) -> Option<Cut> {
    let print = |rate: &Rate| {
        let tiers = rate.rates.tiers().iter().map(|tier| match tier.up_to {
            Some(last) => format!("{} up to {last}", currency.print_rate(tier.rate)),
            None => currency.print_rate(tier.rate),
        });
        let unit = rate.unit.as_ref().map(|unit| format!(" per {unit}")).unwrap_or_default();
        format!("{} {currency}{unit}", Vec::from_iter(tiers).join(", then "))
    };
    for before in old {
        let Some(was) = rate_of(before) else { continue };
        let first = new.partition_point(|after| after.span.end <= before.span.start);
        for after in new[first..].iter().take_while(|after| after.span.overlaps(before.span)) {
            if rate_of(after).as_ref().is_none_or(|is| may_cost_less(was, is)) {
                let is = rate_of(after).as_ref().map_or("no price".to_owned(), print);
                let words = format!("{what} goes from {} to {is}", print(was));
                return Some(Cut { start: before.span.start.max(after.span.start), words });
            }
        }
    }
    None
}

/// Whether some amount of use could cost less at `new` than at `old`.
fn may_cost_less(old: &Rate, new: &Rate) -> bool {
    let [was, is] = [old.rates.tiers(), new.rates.tiers()];
    let is_alike = old.rates.tiering() == new.rates.tiering() || was.len() == 1 || is.len() == 1;
    let is_lower = if is_alike {
        // A rate holds up to its tier's last unit, so it is enough to compare at each of those and beyond all.
        let rate_at = |tiers: &[PriceTier], unit: Option<Decimal>| {
            let holds =
                |tier: &&PriceTier| tier.up_to.is_none_or(|last| unit.is_some_and(|unit| unit <= last));
            tiers.iter().find(holds).map(|tier| tier.rate)
        };
        was.iter().chain(is).any(|tier| rate_at(is, tier.up_to) < rate_at(was, tier.up_to))
    } else {
        is.iter().map(|tier| tier.rate).min() < was.iter().map(|tier| tier.rate).max()
    };
    is_lower || old.unit != new.unit
}

/// The reservations that cost less by the hour than one that they replace.
pub(crate) fn reservation_cuts(old: &Contract, new: &Contract) -> Vec<Cut> {
    let cut_of = |is: &Reservation| {
        let replaced =
            old.reservations.iter().filter(|was| was.model == is.model && !new.reservations.contains(was));
        let mut dearer = replaced.filter(|was| hourly_rate(was) > hourly_rate(is));
        let (was, shared) = dearer.find_map(|was| Some((was, old.span_of(was).overlap(new.span_of(is))?)))?;
        let [from, to] = [was, is].map(|side| exact::print(&hourly_rate(side), 4));
        let words = format!("the reserved rate of {} goes from {from} to {to} {}", is.model, new.currency);
        Some(Cut { start: shared.start, words })
    };
    new.reservations.iter().filter(|is| !old.reservations.contains(is)).filter_map(cut_of).collect()
}

/// The reservations that `new` adds or widens from `now` on, at less than the on-demand rate. What they save
/// depends on how much they are used.
pub(super) fn new_discounts<'a>(
    book: &Book,
    old: &Contract,
    new: &'a Contract,
    now: Instant,
) -> Vec<&'a Reservation> {
    let mut unmatched = Vec::from_iter(&old.reservations);
    let is_discount = |is: &&Reservation| {
        let to_come = new.span_of(is).clip(Span::open_ended(now, None));
        let covers = |was: &&Reservation| {
            (&was.model, &was.site) == (&is.model, &is.site)
                && was.gpu_count >= is.gpu_count
                && old.span_of(was).encloses(to_come)
        };
        if to_come.is_empty()
            || unmatched.iter().position(covers).map(|index| unmatched.remove(index)).is_some()
        {
            return false;
        }
        let prices = tariffs(book, Some(new), new.currency, (&is.model, is.site.as_ref()), to_come);
        let mut rates = prices.iter().filter_map(|tariff| tariff.on_demand.as_ref());
        rates.any(|rate| hourly_rate(is) < exact::from_decimal(rate.per_hour))
    };
    new.reservations.iter().filter(is_discount).collect()
}

/// The terms besides rates that `new` may ease from `now` on.
pub(super) fn eased_terms(old: &Contract, new: &Contract, now: Instant) -> BTreeSet<&'static str> {
    let mut eased = BTreeSet::from_iter((old.currency != new.currency).then_some("currency"));
    if new.term.end <= now {
        return eased;
    }
    let present = new.period_at(now);
    let amended = old.amendments.iter().chain(&new.amendments).map(|amendment| amendment.period);
    for period in amended.filter(|period| *period > present).chain([present]) {
        let [was, is] = [old.terms(period), new.terms(period)];
        let all = [
            ("netting", is.netting > was.netting),
            ("increment", is.increment < was.increment),
            ("minimum", is.minimum < was.minimum),
            ("SLA", is.sla.is_some() && is.sla != was.sla),
            ("delay credit", new.delay_credit > old.delay_credit),
        ];
        eased.extend(all.into_iter().filter(|(_, is_eased)| *is_eased).map(|(term, _)| term));
    }
    eased
}
