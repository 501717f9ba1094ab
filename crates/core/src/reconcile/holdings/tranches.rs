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

/// A stretch in which a reservation is short by a constant number of share units.
#[derive(Clone)]
struct Shortage {
    span: Span,
    undelivered: i64,
    /// The part of `undelivered` whose cause earns a delay credit.
    delayed: i64,
}

impl<'a> Tranche<'a> {
    /// `booking` is the reservation's span and share units, before any shortage.
    fn new(reservation: &'a Reservation, booking: (Span, i64), shortages: &[Shortage]) -> Self {
        let deductions = shortages.iter().map(|shortage| (shortage.span, -shortage.undelivered));
        Self {
            reservation,
            delivered: deductions.chain([booking]).collect(),
            undelivered: shortages.iter().map(|shortage| (shortage.span, shortage.undelivered)).collect(),
            delayed: shortages.iter().map(|shortage| (shortage.span, shortage.delayed)).collect(),
        }
    }
}

fn share_units(gpu_count: u32) -> i64 {
    i64::from(gpu_count) * Share::WHOLE.units()
}

/// One tranche for each of the contract's reservations of `model`, in the contract's order.
pub(super) fn tranches<'a>(
    book: &Book,
    contract: &'a Contract,
    model: &Model,
    allocated: &Steps,
) -> Vec<Tranche<'a>> {
    let reservations: Vec<&Reservation> =
        contract.reservations.iter().filter(|reservation| reservation.model == *model).collect();
    let bookings: Vec<(Span, i64)> = reservations
        .iter()
        .map(|reservation| (contract.span_of(reservation), share_units(reservation.gpu_count)))
        .collect();

    let reported = |cause_counts: fn(Cause) -> bool| -> Steps {
        book.undelivered(&contract.id)
            .filter(|(_, incident)| incident.model == *model && cause_counts(incident.cause))
            .map(|(_, incident)| (incident.span, share_units(incident.gpu_count)))
            .collect()
    };
    let reported_undelivered = reported(Cause::is_down);
    let reported_delayed = reported(Cause::is_outage);
    let shortages = assign_shortages(&bookings, allocated, &reported_undelivered, &reported_delayed);

    let mut tranches = Vec::with_capacity(reservations.len());
    for (index, reservation) in reservations.into_iter().enumerate() {
        tranches.push(Tranche::new(reservation, bookings[index], &shortages[index]));
    }
    tranches
}

/// Divides what incidents report as undelivered among `bookings`, and returns each booking's shortages.
/// The newest booking is the first to go short.
fn assign_shortages(
    bookings: &[(Span, i64)],
    allocated: &Steps,
    reported_undelivered: &Steps,
    reported_delayed: &Steps,
) -> Vec<Vec<Shortage>> {
    let booked: Steps = bookings.iter().copied().collect();
    let mut newest_first: Vec<usize> = (0..bookings.len()).collect();
    newest_first.sort_by_key(|&index| {
        let (span, _) = bookings[index];
        Reverse((span.start, index))
    });

    let mut shortages = vec![Vec::new(); bookings.len()];
    for (span, reported_units) in reported_undelivered.pieces(Span::ALWAYS) {
        let booking_edges = bookings.iter().flat_map(|(span, _)| [span.start, span.end]);
        let edges = booking_edges.chain(reported_delayed.edges(span)).chain(allocated.edges(span));
        for piece in cut(span, edges) {
            // What was in use was delivered, whatever an incident says.
            let unused = booked.at(piece.start) - allocated.at(piece.start);
            let mut undelivered_left = reported_units.min(unused).max(0);
            let mut delayed_left = reported_delayed.at(piece.start);

            for &index in &newest_first {
                let (booked_span, booked_units) = bookings[index];
                if !booked_span.encloses(piece) {
                    continue;
                }
                let undelivered = undelivered_left.min(booked_units);
                let delayed = delayed_left.min(undelivered);
                undelivered_left -= undelivered;
                delayed_left -= delayed;
                shortages[index].push(Shortage { span: piece, undelivered, delayed });
            }
        }
    }
    shortages
}
