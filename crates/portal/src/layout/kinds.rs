//! The kinds of finding, in words.

use super::words::capitalized;

/// A kind that is not listed reads well enough as it is, without its underscores.
pub(crate) fn kind_in_words(kind: &str) -> String {
    let words = match kind {
        "reserved_unallocated" => "Reserved, not allocated",
        "allocated_idle" => "Allocated, but idle",
        "unobserved" => "Not observed",
        "down_uncredited" => "Down, with no credit",
        "active_in_outage" => "Active during an outage",
        "active_unallocated" => "Active, and billed to nobody",
        "shares_above_one" | "oversubscribed_gpu" => "One GPU billed twice",
        "over_capacity" => "Reserved beyond the fleet",
        "outside_term" => "Outside the contract's term",
        "item_outside_term" => "An item outside the contract's term",
        "unpriced_use" => "Use with no price",
        "unpriced_item" => "An item with no price",
        "unknown_gpu" | "unknown_target" => "Hardware missing from the inventory",
        "not_in_service" => "Allocated while out of service",
        "skewed_clock" => "A node's clock was off",
        "backdated" => "Changed after the close",
        "left_out" => "Left out by a feed",
        "guessed" => "Billed on a guess",
        "awaiting_approval" => "A change awaits approval",
        "credited_twice" => "Perhaps credited twice",
        "likely_swap" => "Hardware seems to have been swapped",
        "large_grant" => "Large free credit",
        "missing_rack" => "GPUs with no rack",
        "missing_site" => "GPUs with no site",
        "unit_mismatch" => "An item in two units",
        "period_running" => "The month is not over",
        "earlier_period_open" => "An earlier month is open",
        "collector_behind" => "A collector is behind",
        "closed_period_blocker" => "A late fault in a closed month",
        "newer_rules" => "Closed by a newer release",
        "unknown_gpu_type" => "Unknown type of GPU",
        "unlisted_gpu" => "A GPU that its node does not list",
        other => return capitalized(&other.replace('_', " ")),
    };
    words.to_owned()
}
