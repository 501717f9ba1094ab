//! The states that the heat map shows for an hour, and how they are drawn.
//! Each state has a shape of its own as well as a colour.

use std::collections::BTreeMap;
use std::fmt::Write;

use gpuledger_api::v1::HeatRow;
use maud::{Markup, html};

/// An hour whose utilization is below this is idle.
const IDLE_BELOW_PERCENT: u8 = 5;
/// An active row is marked idle too if at least this part of it is. Any fleet has a few idle GPUs at each
/// hour, and marking those would hide the rest.
const IDLE_PART_PERCENT: u8 = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct State {
    class: &'static str,
    label: &'static str,
    /// The top and the height of the state's shape are in tenths of a row.
    top: u8,
    height: u8,
}

const fn active(class: &'static str, label: &'static str) -> State {
    State { class, label, top: 2, height: 7 }
}

const ACTIVE: [State; 4] = [
    active("heat-1", "Active under 25%"),
    active("heat-2", "Active 25–50%"),
    active("heat-3", "Active 50–75%"),
    active("heat-4", "Active over 75%"),
];
const IDLE: State = State { class: "idle", label: "Idle", top: 6, height: 3 };
pub(super) const DOWN: State = State { class: "down", label: "Down", top: 0, height: 10 };
const UNOBSERVED: State = State { class: "unknown", label: "Not observed", top: 5, height: 1 };

/// The state of `row` in `hour`, or `None` if it was not allocated.
pub(super) fn state(row: &HeatRow, hour: usize) -> Option<State> {
    let at_hour = |values: &[u8]| values.get(hour).copied().unwrap_or(0);
    let observed = at_hour(&row.observed);
    let utilization = at_hour(&row.utilization);
    if at_hour(&row.down) > 0 {
        Some(DOWN)
    } else if at_hour(&row.unobserved) > observed {
        Some(UNOBSERVED)
    } else if observed == 0 {
        None
    } else if utilization < IDLE_BELOW_PERCENT {
        Some(IDLE)
    } else {
        Some(ACTIVE[usize::from(utilization / 25).min(3)])
    }
}

pub(super) fn is_active(state: Option<State>) -> bool {
    state.is_some_and(|state| ACTIVE.contains(&state))
}

/// Names a state, without telling the degrees of activity apart.
pub(super) fn name(state: Option<State>) -> &'static str {
    if is_active(state) { "Active" } else { state.map_or("Not allocated", |state| state.label) }
}

/// In a row of several GPUs that is active on the whole, this marks the hours in which some of them sat idle.
pub(super) fn idle_part(row: &HeatRow, hour: usize) -> Option<State> {
    let is_active = row.gpu_count > 1 && is_active(state(row, hour));
    let is_partly_idle = row.idle.get(hour).is_some_and(|percent| *percent >= IDLE_PART_PERCENT);
    (is_active && is_partly_idle).then_some(IDLE)
}

/// A bar that is as high as the `percent` of the reservation that was not allocated.
pub(super) fn unallocated(percent: u8) -> Option<State> {
    let height = percent.div_ceil(10).min(10);
    if height == 0 { None } else { Some(State { top: 10 - height, height, ..IDLE }) }
}

/// Draws a row of `width` hours. Any `states` after the first `width` are a second layer on the same hours.
pub(super) fn strip(states: &[Option<State>], width: usize) -> Markup {
    // A run is one stroke of its state's path, which moves on from the run before. That keeps a page small.
    let mut paths: BTreeMap<State, (usize, String)> = BTreeMap::new();
    for layer in states.chunks(width.max(1)) {
        let mut x = 0;
        for run in layer.chunk_by(PartialEq::eq) {
            if let Some(state) = run[0] {
                let (reached, path) = paths.entry(state).or_default();
                // Writing to a string cannot fail.
                let _ = write!(path, "m{} 0h{}", x as i64 - *reached as i64, run.len());
                *reached = x + run.len();
            }
            x += run.len();
        }
    }
    html! {
        svg.strip viewBox=(format!("0 0 {width} 20")) preserveAspectRatio="none" aria-hidden="true" {
            @for (State { class, top, height, .. }, (_, path)) in paths {
                path class=(class) stroke-width=(2 * height) d={ "M0 " (2 * top + height) (path) } {}
            }
        }
    }
}

pub(super) fn legend() -> Markup {
    html! {
        ul.legend {
            @for state in ACTIVE.into_iter().chain([IDLE, UNOBSERVED, DOWN]) {
                li { (strip(&[Some(state)], 1)) (state.label) }
            }
            li { (strip(&[], 1)) "Not allocated" }
        }
    }
}
