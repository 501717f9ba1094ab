//! Every way in which a call can fail, and the one place where each becomes a gRPC status.

use std::collections::HashMap;

use gpuledger_core::{GpuId, Instant, Invalid, NodeId, TelemetryError};
use gpuledger_ledger::Error as LedgerError;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// The domain in every error's `ErrorInfo`.
const DOMAIN: &str = "gpuledger";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Argument(#[from] Invalid),
    /// One change of a write is invalid. `index` is its place among the write's changes.
    #[error("changes[{index}]: {invalid}")]
    Change { index: usize, invalid: Invalid },
    #[error("{0}")]
    NotFound(String),
    #[error(
        "statement {0} has not been issued; if this ledger was restored from a backup, it is behind its reader"
    )]
    NotIssued(i64),
    #[error("there is no event {0} yet; check that this is the ledger that gave you the number")]
    NoSuchEvent(i64),
    #[error("{0}")]
    NoRoute(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Denied(String),
    #[error(
        "this token is for the node {node}, and the ledger has {gpu} on another; if it has moved, say so in the inventory"
    )]
    ForeignGpu { gpu: GpuId, node: NodeId },
    #[error(
        "it waits for a second person, because {}; they can run `gpuledger approvals --approve {id}`",
        reasons.join(", and ")
    )]
    Waiting { id: i64, reasons: Vec<String> },
    #[error("{0}")]
    CannotApprove(String),
    #[error("{0}")]
    CannotDispute(String),
    #[error(
        "nothing was closed, because the server's clock may be wrong: it says {now}, but {evidence}; correct the clock or, if it is right, close with --trust-clock"
    )]
    ClockInDoubt { now: Instant, evidence: String },
    #[error("this token has {0} reads waiting already; send fewer at once")]
    TooManyReads(usize),
    #[error(transparent)]
    Ledger(LedgerError),
    #[error("{0}; nothing was acknowledged, so try again once the server's disk has room and works")]
    Disk(LedgerError),
    #[error(transparent)]
    Telemetry(#[from] TelemetryError),
    #[error("{0}; nothing was stored, so try again")]
    NoLeader(String),
    #[error(
        "the leader was lost during the call ({0}); a write may or may not be stored, and is safe to repeat"
    )]
    LeaderLost(String),
    /// The server is behind the shared ledger, or cannot reach it.
    #[error("{0}; try again, or ask another server")]
    OutOfStep(String),
    #[error("the server is shutting down; try again")]
    Stopping,
    #[error("the server failed: {0}; try again, and report it if it recurs")]
    Internal(String),
    /// The request stream itself failed.
    #[error("{}", .0.message())]
    Stream(#[from] Status),
}

/// The result of a call, or of a step in one.
pub(crate) type Answer<T> = Result<T, Failure>;

impl From<LedgerError> for Failure {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Invalid { index, fault: invalid } => Self::Change { index, invalid },
            other if other.is_too_long() => Invalid::new(other.to_string(), "split it").at("request").into(),
            other if other.is_of_disk() => Self::Disk(other),
            other => Self::Ledger(other),
        }
    }
}

impl From<gpuledger_bundle::Error> for Failure {
    fn from(error: gpuledger_bundle::Error) -> Self {
        match error {
            gpuledger_bundle::Error::Failed(problem) => Self::Internal(problem),
            gpuledger_bundle::Error::Ledger(error) => error.into(),
            gpuledger_bundle::Error::Telemetry(error) => error.into(),
        }
    }
}

/// The parts of an error's message, for a client to read one by one.
fn metadata_of(invalid: &Invalid) -> HashMap<String, String> {
    [("field", &invalid.field), ("problem", &invalid.problem), ("remedy", &invalid.remedy)]
        .map(|(key, value)| (key.to_owned(), value.clone()))
        .into()
}

fn code_of(error: &LedgerError) -> (Code, &'static str) {
    match error.cause() {
        LedgerError::Key { .. } => (Code::FailedPrecondition, "SIGNING_KEY_UNUSABLE"),
        LedgerError::Held | LedgerError::HeldAfterLoss => (Code::FailedPrecondition, "LEDGER_HELD"),
        LedgerError::Away(_) => (Code::Unavailable, "SHARED_STORAGE_AWAY"),
        LedgerError::CannotResume(_) => (Code::FailedPrecondition, "CANNOT_RESUME"),
        LedgerError::Unsound(_) => (Code::Internal, "INTERNAL"),
        LedgerError::RequestIdReused(_) => (Code::AlreadyExists, "REQUEST_ID_REUSED"),
        LedgerError::NoSuchPosition { .. } => (Code::OutOfRange, "NO_SUCH_POSITION"),
        damage if damage.is_damage() => (Code::DataLoss, "STORAGE_DAMAGED"),
        _ => (Code::Unavailable, "STORAGE_FAILED"),
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let mut metadata = HashMap::new();
        let (code, reason) = match &failure {
            Failure::Stream(status) => return status.clone(),
            Failure::Argument(invalid) => {
                metadata = metadata_of(invalid);
                (Code::InvalidArgument, "INVALID_ARGUMENT")
            }
            Failure::Change { index, invalid } => {
                metadata = metadata_of(invalid);
                metadata.insert("index".to_owned(), index.to_string());
                (Code::InvalidArgument, "INVALID_CHANGE")
            }
            Failure::Waiting { id, .. } => {
                metadata.insert("approval_id".to_owned(), id.to_string());
                (Code::FailedPrecondition, "APPROVAL_REQUIRED")
            }
            Failure::CannotApprove(_) => (Code::FailedPrecondition, "CANNOT_APPROVE"),
            Failure::CannotDispute(_) => (Code::FailedPrecondition, "CANNOT_DISPUTE"),
            Failure::ClockInDoubt { .. } => (Code::FailedPrecondition, "CLOCK_IN_DOUBT"),
            Failure::TooManyReads(_) => (Code::ResourceExhausted, "TOO_MANY_READS"),
            Failure::NoRoute(_) => (Code::Unimplemented, "NO_SUCH_ROUTE"),
            Failure::Unauthenticated(_) => (Code::Unauthenticated, "UNAUTHENTICATED"),
            Failure::ForeignGpu { gpu, .. } => {
                metadata.insert("gpu".to_owned(), gpu.to_string());
                (Code::PermissionDenied, "PERMISSION_DENIED")
            }
            Failure::Denied(_) => (Code::PermissionDenied, "PERMISSION_DENIED"),
            Failure::NotIssued(_) | Failure::NoSuchEvent(_) => (Code::OutOfRange, "NO_SUCH_NUMBER"),
            Failure::NotFound(_) => (Code::NotFound, "NOT_FOUND"),
            Failure::Ledger(error) => code_of(error),
            Failure::Telemetry(TelemetryError::Damaged(_)) => (Code::DataLoss, "STORAGE_DAMAGED"),
            Failure::Disk(_) | Failure::Telemetry(_) => (Code::Unavailable, "STORAGE_FAILED"),
            Failure::NoLeader(_) | Failure::LeaderLost(_) => (Code::Unavailable, "NO_LEADER"),
            Failure::OutOfStep(_) => (Code::Unavailable, "SHARED_STORAGE_AWAY"),
            Failure::Stopping => (Code::Unavailable, "SHUTTING_DOWN"),
            Failure::Internal(_) => (Code::Internal, "INTERNAL"),
        };
        if matches!(code, Code::DataLoss | Code::Internal) || reason == "STORAGE_FAILED" {
            tracing::error!(reason, "{failure}");
        }
        let details = ErrorDetails::with_error_info(reason, DOMAIN, metadata);
        Self::with_error_details(code, failure.to_string(), details)
    }
}
