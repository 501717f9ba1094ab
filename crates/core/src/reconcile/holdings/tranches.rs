//! How much of each reservation was delivered at each instant.

use std::cmp::Reverse;

use crate::book::Book;
use crate::facts::{Cause, Contract, Reservation};
use crate::values::{Model, Share, Span, Steps, cut};

/// One reservation's share units over time.
#[derive(Debug)]
pub(crate) struct Tranche<'a> {
    pub(crate) reservation: &'a Reservation,
    pub(crate) delivered: Steps,
    pub(crate) undelivered: Steps,
    /// The part of `undelivered` whose cause earns a delay credit.
    pub(crate) delayed: Steps,
}

/// A stretch with what is undelivered in it, and what of that is delayed.
type Shortage = (Span, i64, i64);

fn units(gpu_count: u32) -> i64 {
    i64::from(gpu_count) * Share::WHOLE.units()
}

/// In the contract's order. What was in use was delivered, whatever an incident says, and the
/// newest reservation is the first to go short.
pub(super) fn tranches<'a>(
    book: &Book,
    contract: &'a Contract,
    model: &Model,
    allocated: &Steps,
) -> Vec<Tranche<'a>> {
    let reservations: Vec<&Reservation> =
        contract.reservations.iter().filter(|it| it.model == *model).collect();
    let whole: Vec<(Span, i64)> =
        reservations.iter().map(|it| (contract.span_of(it), units(it.gpu_count))).collect();
    let reported = |counts: fn(Cause) -> bool| -> Steps {
        let incidents =
            book.undelivered(&contract.id).filter(|(_, it)| it.model == *model && counts(it.cause));
        incidents.map(|(_, it)| (it.span, units(it.gpu_count))).collect()
    };
    let (missing, late) = (reported(Cause::is_down), reported(Cause::is_outage));
    let booked: Steps = whole.iter().copied().collect();
    let mut newest_first: Vec<usize> = (0..whole.len()).collect();
    newest_first.sort_by_key(|index| Reverse((whole[*index].0.start, *index)));
    let mut short: Vec<Vec<Shortage>> = vec![Vec::new(); whole.len()];
    for (span, missing) in missing.pieces(Span::ALWAYS) {
        let own_edges = whole.iter().flat_map(|(span, _)| [span.start, span.end]);
        for piece in cut(span, own_edges.chain(late.edges(span)).chain(allocated.edges(span))) {
            let mut missing = missing.min(booked.at(piece.start) - allocated.at(piece.start)).max(0);
            let mut late = late.at(piece.start);
            for index in newest_first.iter().copied().filter(|index| whole[*index].0.encloses(piece)) {
                let undelivered = missing.min(whole[index].1);
                let delayed = late.min(undelivered);
                (missing, late) = (missing - undelivered, late - delayed);
                short[index].push((piece, undelivered, delayed));
            }
        }
    }
    let tranche = |((reservation, whole), short): ((&'a Reservation, (Span, i64)), Vec<Shortage>)| Tranche {
        reservation,
        delivered: short.iter().map(|(span, undelivered, _)| (*span, -undelivered)).chain([whole]).collect(),
        undelivered: short.iter().map(|(span, undelivered, _)| (*span, *undelivered)).collect(),
        delayed: short.iter().map(|(span, _, delayed)| (*span, *delayed)).collect(),
    };
    reservations.into_iter().zip(whole).zip(short).map(tranche).collect()
}
