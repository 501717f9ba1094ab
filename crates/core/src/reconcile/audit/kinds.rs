//! The kinds of discrepancy, and what is said of each.

use crate::facts::keyword_enum;

keyword_enum! {
    DiscrepancyKind, "a kind of discrepancy" {
        ReservedUnallocated = "reserved_unallocated",
        AllocatedIdle = "allocated_idle",
        Unobserved = "unobserved",
        DownUncredited = "down_uncredited",
        ActiveInOutage = "active_in_outage",
        ActiveUnallocated = "active_unallocated",
        SharesAboveOne = "shares_above_one",
        OverCapacity = "over_capacity",
        OutsideTerm = "outside_term",
        UnpricedUse = "unpriced_use",
        UnknownGpu = "unknown_gpu",
        InvalidSamples = "invalid_samples",
        ConflictingSamples = "conflicting_samples",
        SkewedClock = "skewed_clock",
        Backdated = "backdated",
        LargeConcession = "large_concession",
        InvoiceDiffers = "invoice_differs",
        InvoiceMissing = "invoice_missing",
        InvoiceUnmatched = "invoice_unmatched",
        NotInService = "not_in_service",
        LeftOut = "left_out",
        Guessed = "guessed",
        AwaitingApproval = "awaiting_approval",
        UnpricedItem = "unpriced_item",
        ItemOutsideTerm = "item_outside_term",
        LikelySwap = "likely_swap",
        LargeGrant = "large_grant",
        RateCut = "rate_cut",
        CreditedTwice = "credited_twice",
    }
}

impl DiscrepancyKind {
    /// Whether its hours are a part of the gap between reserved and active hours.
    pub fn is_in_gap(self) -> bool {
        matches!(
            self,
            Self::ReservedUnallocated | Self::AllocatedIdle | Self::Unobserved | Self::DownUncredited
        )
    }

    /// Whether it may mean a wrong bill, or money given away. The others explain hours that are rightly billed.
    pub fn is_at_risk(self) -> bool {
        !matches!(
            self,
            Self::ReservedUnallocated
                | Self::AllocatedIdle
                | Self::Unobserved
                | Self::InvalidSamples
                | Self::ConflictingSamples
                | Self::SkewedClock
        )
    }

    /// Whether it may be money that no statement has, or has only by a guess. A close warns of these.
    pub fn is_loose_end(self) -> bool {
        matches!(
            self,
            Self::ActiveUnallocated
                | Self::OutsideTerm
                | Self::ItemOutsideTerm
                | Self::UnknownGpu
                | Self::NotInService
                | Self::LeftOut
                | Self::Guessed
                | Self::AwaitingApproval
                | Self::CreditedTwice
        )
    }

    /// One sentence that says what was found. `hours` is already printed.
    pub fn summary(self, subject: &str, hours: &str) -> String {
        match self {
            Self::ReservedUnallocated => format!("{hours} reserved hours of {subject} were not allocated."),
            Self::AllocatedIdle => format!("{hours} allocated hours of {subject} were idle."),
            Self::Unobserved => format!("{hours} allocated hours of {subject} have no samples."),
            Self::DownUncredited => {
                format!("{hours} hours of {subject} were billed while down, with no credit.")
            }
            Self::ActiveInOutage => format!("{subject} was active for {hours} hours in a recorded outage."),
            Self::ActiveUnallocated => format!("{subject} was active for {hours} hours with no allocation."),
            Self::SharesAboveOne => format!("{subject} together held {hours} hours more than the GPUs had."),
            Self::OverCapacity => {
                format!("{hours} hours of {subject} were reserved above what the fleet had.")
            }
            Self::OutsideTerm => {
                format!("{hours} allocated hours are outside any contract's term, and are not billed.")
            }
            Self::UnpricedUse => format!("{hours} hours of {subject} have no price."),
            // An incident has no hours on GPUs that are not known.
            Self::UnknownGpu if hours.trim_matches(['0', '.']).is_empty() => {
                format!("The inventory does not account for {}.", subject.replacen(':', " ", 1))
            }
            Self::UnknownGpu => format!(
                "The inventory does not account for {}, in {hours} hours.",
                subject.replacen(':', " ", 1)
            ),
            Self::InvalidSamples => format!("Some samples of {subject} are invalid, and were left out."),
            Self::ConflictingSamples => format!("Samples of {subject} disagree about {hours} hours."),
            Self::SkewedClock => {
                format!("The clock of {subject} was off, so its samples may be in the wrong hours.")
            }
            Self::UnpricedItem => format!("Some use of {subject} has no price."),
            Self::ItemOutsideTerm => {
                format!("Some use of {subject} is outside any contract's term, and is not billed.")
            }
            Self::LikelySwap => {
                "Hardware that was out seems to have been swapped, and the SLA measures each apart."
                    .to_owned()
            }
            Self::Backdated => format!("{subject} was changed after it closed."),
            Self::LargeConcession => "Concessions are a large part of gross.".to_owned(),
            Self::LargeGrant => format!("The free credit {subject} is large."),
            Self::CreditedTwice => format!("What dispute {subject} was upheld for may be credited twice."),
            Self::RateCut => "A rate was lowered.".to_owned(),
            Self::InvoiceDiffers => "The invoice differs from the statement.".to_owned(),
            Self::InvoiceMissing => "There is a statement and no invoice.".to_owned(),
            Self::InvoiceUnmatched => "There is an invoice and no statement.".to_owned(),
            Self::NotInService => {
                format!("{hours} allocated hours held no GPU in service, and are not billed.")
            }
            Self::LeftOut => format!("A feed left out something that may be money: {subject}."),
            Self::Guessed => format!("A bill may rest on a guess: {subject}."),
            Self::AwaitingApproval => {
                format!("The change in approval {subject} waits for a second person, and is on no statement.")
            }
        }
    }

    /// What the reader should do about a discrepancy of this kind.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::ReservedUnallocated => {
                "Check that no allocation is missing. If none is, ask whether the customer needs the reservation."
            }
            Self::AllocatedIdle => {
                "The hours are billable. Tell the customer, who may release the GPUs or load them better."
            }
            Self::Unobserved => {
                "Check the collectors on those nodes and import their samples, or record the outage that explains it."
            }
            Self::DownUncredited => {
                "Check the incidents against the contract's SLA. If it owes nothing, consider a concession."
            }
            Self::ActiveInOutage => {
                "Check the incident's times and target, and amend it if the GPUs were working."
            }
            Self::ActiveUnallocated => {
                "Find who ran on those GPUs, and add the allocation so that it is billed."
            }
            Self::SharesAboveOne => "Correct the times or shares of those allocations.",
            Self::OverCapacity => {
                "Add the missing GPUs to the inventory, or record the reservations as undelivered."
            }
            Self::OutsideTerm => "Extend or add the contract, or correct the allocations.",
            Self::UnpricedUse => "Add a price for the model, in the contract or the price list.",
            Self::UnpricedItem => "Add a price for the item, in the contract or the price list.",
            Self::ItemOutsideTerm => "Extend or add the contract, or correct the rows.",
            Self::LikelySwap => "Say in the SLA how swaps count, or give the new allocations a replaces.",
            Self::UnknownGpu => "Add it to the inventory, or correct the name.",
            Self::InvalidSamples => "Check the exporter or the driver on those nodes.",
            Self::ConflictingSamples => "Find the second source, and stop it or withdraw its import.",
            Self::SkewedClock => "Synchronize the node's clock.",
            Self::Backdated => "Check who made the changes and why, with `gpuledger history`.",
            Self::LargeConcession => "Check their reasons, and who approved them.",
            Self::LargeGrant | Self::RateCut => "Check who wrote it and why, with `gpuledger history`.",
            Self::InvoiceDiffers => "Compare the two line by line, with `gpuledger explain`.",
            Self::InvoiceMissing => "Check whether the other system billed it, perhaps under another id.",
            Self::InvoiceUnmatched => "Check the contract's id and term, and import it if it is missing.",
            Self::NotInService => "End the allocations, or correct the dates in the inventory.",
            Self::LeftOut | Self::Guessed => {
                "Do what the evidence says or, if the bill is right as it is, acknowledge the finding."
            }
            Self::CreditedTwice => {
                "If both are for the same thing, lower or withdraw the dispute's concession."
            }
            Self::AwaitingApproval => "Approve or reject it, with `gpuledger approvals`.",
        }
    }
}
