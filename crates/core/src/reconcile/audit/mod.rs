//! Why reserved, billed and active hours differ, and what else an auditor would ask about.
//!
//! [`Scope`] says what to audit, and the checks gather what they find in [`Discrepancies`].
//! `docs/reference/auditing.md` defines each kind of discrepancy.

mod bridge;
mod busy;
mod discrepancy;
mod favours;
mod fleet;
mod gap;
mod guesses;
mod invoices;
mod kinds;
mod loose_ends;
mod period;
mod pods;
mod records;
mod scope;
mod unallocated;

pub use bridge::{Bridge, BridgeStep};
pub use discrepancy::GpuPart;
pub use discrepancy::{Discrepancies, Discrepancy, printed};
pub(crate) use favours::audit_favours;
pub use gap::HoursGap;
pub use invoices::{InvoiceFigures, InvoiceLine, Invoices, Stated, Tolerance};
pub use kinds::DiscrepancyKind;
pub(crate) use loose_ends::{find_loose_ends, late_loose_ends};
pub(crate) use period::audit_period;
pub use scope::{Scope, Thresholds, reaches};
