//! How much time a point reading stands for. That is judged from the points around it, so the
//! interval may change, and several pollers may take turns in one series.

use gpuledger_core::{Instant, Millis, Span};

/// A longer gap than this many usual intervals is a hole.
pub const INTERVALS_BRIDGED: Millis = 3;
/// How many gaps are looked at on each side of a point.
pub(crate) const NEIGHBOURS: usize = 6;
/// A gap that comes this often among those is an interval, and not a hole.
const RECURRENCES_MIN: usize = 3;
/// The first point has no gap of its own, and stands for the median of this many.
pub(crate) const FIRST_GAPS: usize = 101;

/// The time that one point stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cover {
    pub(crate) span: Span,
    /// The usual interval between points around this one.
    pub(crate) usual: Millis,
    /// Whether the span reaches back to the point before.
    pub(crate) is_bridged: bool,
    /// Whether `usual` was given or has recurred. Otherwise it is only the median of a few gaps.
    pub(crate) is_sure: bool,
}

impl Cover {
    /// Whether the span bridges a gap in which a point is missing.
    pub(crate) fn skips_a_point(self) -> bool {
        self.is_bridged && 2 * self.span.length() > 3 * self.usual
    }
}

/// Whether the longer gap is at most a quarter longer than the shorter.
fn are_alike(one: Millis, other: Millis) -> bool {
    one.max(other) * 4 <= one.min(other) * 5
}

fn lower_median(mut gaps: Vec<Millis>) -> Option<Millis> {
    gaps.sort_unstable();
    gaps.get(gaps.len().saturating_sub(1) / 2).copied()
}

fn gaps(times: &[Instant]) -> Vec<Millis> {
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// The usual interval around the point at `index`, and whether it has recurred.
fn usual(times: &[Instant], index: usize) -> Option<(Millis, bool)> {
    // Nearly every point is like those just before it.
    if let Some([first, second, third, fourth]) =
        index.checked_sub(3).and_then(|start| times.get(start..=index))
    {
        let own = *fourth - *third;
        if are_alike(own, *third - *second) && are_alike(own, *second - *first) {
            return Some((own, true));
        }
    }

    let nearby = gaps(&times[index.saturating_sub(NEIGHBOURS + 1)..times.len().min(index + NEIGHBOURS + 1)]);
    let alike = |gap: Millis| -> Vec<Millis> {
        nearby.iter().copied().filter(|other| are_alike(gap, *other)).collect()
    };
    let longest = nearby.iter().copied().filter(|gap| alike(*gap).len() >= RECURRENCES_MIN).max();
    let Some(recurring) = longest.and_then(|gap| lower_median(alike(gap))) else {
        return lower_median(nearby).map(|median| (median, false));
    };

    let overall =
        if index == 0 { lower_median(gaps(&times[..times.len().min(FIRST_GAPS + 1)])) } else { None };
    Some((overall.filter(|overall| are_alike(*overall, recurring)).unwrap_or(recurring), true))
}

/// What the point at `index` of the rising `times` stands for: the time since the point before it
/// or, after a hole, one usual interval. `None` for a lone point, unless that interval is `given`.
pub(crate) fn cover(times: &[Instant], index: usize, given: Option<Millis>) -> Option<Cover> {
    let (usual, is_sure) = match given {
        Some(given) => (given, true),
        None => usual(times, index)?,
    };
    let gap = index.checked_sub(1).map(|before| times[index] - times[before]);
    let bridged = gap.filter(|gap| *gap <= INTERVALS_BRIDGED * usual);
    let span = Span::new(times[index] + -bridged.unwrap_or(usual), times[index]).overlap(Span::ALWAYS)?;
    Some(Cover { span, usual, is_bridged: bridged.is_some(), is_sure })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(gaps: &[Millis]) -> Vec<Millis> {
        let mut times = vec![Instant::EPOCH + 1_000_000];
        for gap in gaps {
            times.push(times[times.len() - 1] + *gap);
        }
        (0..times.len()).map(|index| cover(&times, index, None).unwrap().span.length()).collect()
    }

    #[test]
    fn an_interval_may_change_either_way() {
        assert_eq!(lengths(&[1, 1, 1, 1, 1, 1, 1, 60, 60, 60]), [1, 1, 1, 1, 1, 1, 1, 1, 60, 60, 60]);
        assert_eq!(lengths(&[60, 60, 60, 1, 1, 1, 1]), [60, 60, 60, 60, 1, 1, 1, 1]);
    }

    #[test]
    fn two_pollers_in_one_series_leave_no_holes() {
        assert_eq!(lengths(&[4, 56, 4, 56, 4, 56, 4]), [56, 4, 56, 4, 56, 4, 56, 4]);
    }

    #[test]
    fn a_missed_point_is_bridged_and_an_outage_is_not() {
        assert_eq!(lengths(&[10, 10, 30, 10, 31, 10, 900, 900]), [10, 10, 10, 30, 10, 10, 10, 10, 10]);
    }
}
