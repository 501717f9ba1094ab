//! Which use fills which reservations, where some are tied to a site.

use std::collections::BTreeMap;

use crate::values::{Instant, Site, Span, Steps};

/// One model's share units at one site.
#[derive(Debug)]
pub(crate) struct AtSite {
    /// The reservations that name the site.
    pub(crate) reserved: Steps,
    /// What `use` allocations held there.
    pub(crate) allocated: Steps,
}

/// The levels at each site that one of a model's reservations names. For most contracts there is none.
#[derive(Debug, Default)]
pub(crate) struct SiteLevels<'a>(pub(crate) BTreeMap<&'a Site, AtSite>);

/// The share units that are reserved and not filled at one instant, by the reservations' site.
pub(crate) struct Room<'a> {
    by_site: BTreeMap<&'a Site, i64>,
    anywhere: i64,
}

impl<'a> SiteLevels<'a> {
    /// The instants inside `span` at which a site's level changes.
    pub(crate) fn edges(&self, span: Span) -> impl Iterator<Item = Instant> {
        self.0.values().flat_map(move |site| site.reserved.edges(span).chain(site.allocated.edges(span)))
    }

    /// Use fills its own site's reservations first, and then those with no site. `reserved` and `allocated` are
    /// the model's levels over all sites.
    pub(crate) fn room_at(&self, at: Instant, reserved: &Steps, allocated: &Steps) -> Room<'a> {
        let mut by_site = BTreeMap::new();
        let mut anywhere = reserved.at(at) - allocated.at(at);
        for (site, levels) in &self.0 {
            let unfilled = (levels.reserved.at(at) - levels.allocated.at(at)).max(0);
            anywhere -= unfilled;
            by_site.insert(*site, unfilled);
        }
        Room { by_site, anywhere: anywhere.max(0) }
    }
}

impl Room<'_> {
    /// The room in the reservations that name `site` or, for `None`, in those that name none.
    pub(crate) fn of(&self, site: Option<&Site>) -> i64 {
        site.map_or(self.anywhere, |site| self.by_site.get(site).copied().unwrap_or(0))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.anywhere == 0 && self.by_site.values().all(|units| *units == 0)
    }

    /// Takes up to `units` of the room that [`Self::of`] gives, and returns what it took.
    pub(crate) fn take(&mut self, site: Option<&Site>, units: i64) -> i64 {
        let taken = units.min(self.of(site));
        match site.and_then(|site| self.by_site.get_mut(site)) {
            Some(left) => *left -= taken,
            None => self.anywhere -= taken,
        }
        taken
    }

    /// Fills `units` with a GPU at `site`, if there is room for all of them.
    pub(crate) fn fill(&mut self, site: Option<&Site>, units: i64) -> bool {
        let at_site = if site.is_some() { self.of(site) } else { 0 };
        let fits = units <= at_site + self.anywhere;
        if fits {
            let taken = self.take(site, units);
            self.take(None, units - taken);
        }
        fits
    }
}
