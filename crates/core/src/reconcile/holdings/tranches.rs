//! How much of each reservation was delivered at each instant.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::sites::{AtSite, SiteLevels};
use crate::book::Book;
use crate::facts::{Cause, Contract, Reservation};
use crate::values::{Model, Share, Site, Span, Steps, cut};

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
    pub(crate) fn site(&self) -> Option<&'a Site> {
        self.reservation.site.as_ref()
    }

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

/// A reservation's site, span and share units, before any shortage.
struct Booking<'a> {
    site: Option<&'a Site>,
    span: Span,
    units: i64,
}

/// What incidents report of one site's reservations, or of any.
struct Reported {
    undelivered: Steps,
    delayed: Steps,
}

/// One tranche for each of the contract's reservations of `model`, in the contract's order. `allocated_by_site`
/// has the use at each site that one of them names.
pub(super) fn tranches<'a>(
    book: &Book,
    contract: &'a Contract,
    model: &Model,
    allocated: &Steps,
    allocated_by_site: &BTreeMap<&'a Site, Steps>,
) -> Vec<Tranche<'a>> {
    let reservations: Vec<&Reservation> =
        contract.reservations.iter().filter(|reservation| reservation.model == *model).collect();
    let booking = |reservation: &&'a Reservation| Booking {
        site: reservation.site.as_ref(),
        span: contract.span_of(reservation),
        units: share_units(reservation.gpu_count),
    };
    let bookings: Vec<Booking> = reservations.iter().map(booking).collect();

    // Reports that name a site come first, since the others can fall on any reservation.
    let mut reports = Vec::new();
    for site in allocated_by_site.keys().copied().map(Some).chain([None]) {
        let reported = |cause_counts: fn(Cause) -> bool| -> Steps {
            book.undelivered(&contract.id)
                .map(|(_, incident)| incident)
                .filter(|incident| incident.model == *model && cause_counts(incident.cause))
                .filter(|incident| {
                    incident.site.as_ref().filter(|own| allocated_by_site.contains_key(own)) == site
                })
                .map(|incident| (incident.span, share_units(incident.gpu_count)))
                .collect()
        };
        reports.push((
            site,
            Reported { undelivered: reported(Cause::is_down), delayed: reported(Cause::is_outage) },
        ));
    }
    let shortages = assign_shortages(&bookings, allocated, allocated_by_site, &reports);

    let mut tranches = Vec::with_capacity(reservations.len());
    for (index, reservation) in reservations.into_iter().enumerate() {
        let Booking { span, units, .. } = bookings[index];
        tranches.push(Tranche::new(reservation, (span, units), &shortages[index]));
    }
    tranches
}

/// Divides what incidents report as undelivered among `bookings`, and returns each booking's shortages.
/// The newest booking is the first to go short.
fn assign_shortages<'a>(
    bookings: &[Booking<'a>],
    allocated: &Steps,
    allocated_by_site: &BTreeMap<&'a Site, Steps>,
    reports: &[(Option<&Site>, Reported)],
) -> Vec<Vec<Shortage>> {
    let booked_where = |is_wanted: &dyn Fn(&Booking) -> bool| -> Steps {
        bookings
            .iter()
            .filter(|booking| is_wanted(booking))
            .map(|booking| (booking.span, booking.units))
            .collect()
    };
    let booked = booked_where(&|_| true);
    let mut sites = SiteLevels::default();
    for (site, allocated) in allocated_by_site {
        let reserved = booked_where(&|booking| booking.site == Some(site));
        sites.0.insert(site, AtSite { reserved, allocated: allocated.clone() });
    }
    let mut newest_first: Vec<usize> = (0..bookings.len()).collect();
    newest_first.sort_by_key(|&index| Reverse((bookings[index].span.start, index)));

    let mut shortages = vec![Vec::new(); bookings.len()];
    let reported_time = reports.iter().flat_map(|(_, reported)| reported.undelivered.pieces(Span::ALWAYS));
    for (span, _) in Steps::from_iter(reported_time).pieces(Span::ALWAYS) {
        let booking_edges = bookings.iter().flat_map(|booking| [booking.span.start, booking.span.end]);
        let levels = reports.iter().flat_map(|(_, reported)| [&reported.undelivered, &reported.delayed]);
        let level_edges = levels.chain([allocated]).flat_map(|level| level.edges(span));
        for piece in cut(span, booking_edges.chain(level_edges).chain(sites.edges(span))) {
            // What was in use was delivered, whatever an incident says.
            let mut unused = sites.room_at(piece.start, &booked, allocated);
            let mut not_yet_short: Vec<i64> = bookings
                .iter()
                .map(|booking| if booking.span.encloses(piece) { booking.units } else { 0 })
                .collect();

            for (site, reported) in reports {
                let mut undelivered_left = reported.undelivered.at(piece.start);
                let mut delayed_left = reported.delayed.at(piece.start);
                for &index in
                    newest_first.iter().filter(|&&index| site.is_none() || bookings[index].site == *site)
                {
                    let undelivered =
                        unused.take(bookings[index].site, undelivered_left.min(not_yet_short[index]));
                    let delayed = delayed_left.min(undelivered);
                    not_yet_short[index] -= undelivered;
                    undelivered_left -= undelivered;
                    delayed_left -= delayed;
                    if undelivered > 0 {
                        shortages[index].push(Shortage { span: piece, undelivered, delayed });
                    }
                }
            }
        }
    }
    shortages
}
