//! Prints figures, and says of each goal whether it is met.

use std::time::{Duration, Instant};

use anyhow::Result;

pub(crate) enum Goal {
    Under(f64),
    AtLeast(f64),
}

pub(crate) fn figure(what: &str, value: f64, unit: &str) {
    println!("{what:<72} {value:>12.3} {unit}");
}

pub(crate) fn goal(what: &str, value: f64, unit: &str, goal: Goal) {
    let (is_met, words) = match goal {
        Goal::Under(limit) => (value < limit, format!("under {limit}")),
        Goal::AtLeast(limit) => (value >= limit, format!("at least {limit}")),
    };
    figure(what, value, &format!("{unit} (goal {words}: {})", if is_met { "met" } else { "MISSED" }));
}

/// In milliseconds, by nearest rank.
pub(crate) fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort_unstable();
    times
        .get((times.len() * percent).div_ceil(100).saturating_sub(1))
        .map_or(f64::NAN, |it| it.as_secs_f64() * 1e3)
}

/// The median time of `count` runs of `work`, in milliseconds.
pub(crate) async fn median_of<T, E: Into<anyhow::Error>>(
    count: usize,
    mut work: impl AsyncFnMut() -> Result<T, E>,
) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..count {
        let started = Instant::now();
        work().await.map_err(Into::into)?;
        times.push(started.elapsed());
    }
    Ok(percentile(&mut times, 50))
}
