//! Limits on the free text that callers attach to writes.

use gpuledger_core::Invalid;

const LABEL_BYTES_MAX: usize = 200;

const REMARK_BYTES_MAX: usize = 4000;

/// Checks a short text of one line, such as an actor or a request id.
pub(crate) fn check_label(field: &str, label: &str) -> Result<(), Invalid> {
    if label.len() > LABEL_BYTES_MAX || label.chars().any(char::is_control) {
        let remedy = format!("give at most {LABEL_BYTES_MAX} bytes with no control character");
        return Err(Invalid::expected("a short label", label, remedy).at(field));
    }
    Ok(())
}

/// Checks a longer text, such as a note or a reason.
pub(crate) fn check_remark(field: &str, remark: &str) -> Result<(), Invalid> {
    if remark.len() > REMARK_BYTES_MAX {
        let remedy = format!("give at most {REMARK_BYTES_MAX} bytes");
        return Err(Invalid::new("it is too long", remedy).at(field));
    }
    Ok(())
}
