//! What an auditor checks a bill with: audits, reviews, proofs and exports.

mod audit;
mod exports;
mod proofs;
mod review;
