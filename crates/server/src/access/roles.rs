//! Which roles may make which call.

use gpuledger_api::v1::Role::{self, Admin, Auditor, Billing, Collector, Customer, Monitor, Operator};

use crate::access::Caller;
use crate::failure::{Answer, Failure};

pub(super) const EVERYONE: &[Role] = &[Collector, Billing, Operator, Auditor, Customer, Admin, Monitor];
pub(super) const WATCHERS: &[Role] = &[Monitor, Operator, Auditor, Admin];
pub(super) const WRITERS: &[Role] = &[Billing, Operator, Admin];
pub(super) const OPERATORS: &[Role] = &[Operator, Admin];

/// A method that is not named here is for nobody.
pub(super) fn allowed(method: &str) -> &'static [Role] {
    match method {
        "StreamSamples" | "ReportStatus" => &[Collector, Operator, Admin],
        "GetCaller" => EVERYONE,
        "ListCollectors" => &[Collector, Billing, Operator, Auditor, Admin],
        "WriteFacts" | "Import" => WRITERS,
        // An auditor may only ask what it would do.
        "ClosePeriod" => &[Billing, Operator, Auditor, Admin],
        "GetFact" | "ListFacts" | "ListFactVersions" | "GetFleet" | "GetAudit" | "ExportSamples"
        | "ListApprovals" => &[Billing, Operator, Auditor, Admin],
        "GetStatement"
        | "ListStatements"
        | "StreamStatements"
        | "ExplainLine"
        | "ListBalances"
        | "GetCoverage"
        | "ListUsage"
        | "GetKeys"
        | "GetCheckpoint"
        | "GetInclusionProof"
        | "GetConsistencyProof"
        | "ExportBundle"
        | "GetStatementDocument"
        | "ExportStatement"
        | "ListContracts"
        | "GetReport"
        | "GetHeatMap" => &[Billing, Operator, Auditor, Customer, Admin],
        "AcknowledgeFinding" | "DecideApproval" => OPERATORS,
        "ExportBackup" | "ListTokens" => &[Auditor, Admin],
        "CreateToken" | "RevokeToken" | "RotateKey" | "ResumeLedger" => &[Admin],
        _ => &[],
    }
}

fn word(role: Role) -> String {
    role.as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

/// `action` follows "may not".
pub(super) fn require(caller: &Caller, roles: &[Role], action: &str) -> Answer<()> {
    if roles.contains(&caller.role()) {
        return Ok(());
    }
    let (own, others) = (word(caller.role()), roles.iter().copied().map(word).collect::<Vec<_>>().join(", "));
    Err(Failure::Denied(format!(
        "the role {own} may not {action}; use a token with one of these roles: {others}"
    )))
}
