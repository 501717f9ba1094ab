//! The forms. Each is filled in, then shows its effect on money, and writes only once that is confirmed.

mod approvals;
mod close;
mod disputes;
mod places;
mod record_kinds;
mod records;
mod steps;

use axum::extract::Request;
use tonic::Status;

pub(crate) use approvals::{acknowledge_form, decide_approval_form};
pub(crate) use disputes::{decide_dispute_form, reply_form};
pub(crate) use record_kinds::edit_address;
use steps::{Step, read_body, take};

use crate::web::{Shown, Visit};

/// Takes `step` of the form at the visit's address, if there is one.
async fn at_address(visit: &Visit, step: Step) -> Option<Shown> {
    Some(match visit.page.as_str() {
        "disputes/open" => take::<disputes::Open>(visit, step).await,
        "disputes/reply" => take::<disputes::Reply>(visit, step).await,
        "disputes/decide" => take::<disputes::Decide>(visit, step).await,
        "approvals/decide" => take::<approvals::Decide>(visit, step).await,
        "findings/acknowledge" => take::<approvals::Acknowledge>(visit, step).await,
        "records/edit" => take::<records::Edit>(visit, step).await,
        "records/withdraw" => take::<records::Withdraw>(visit, step).await,
        "records/place" => take::<places::Place>(visit, step).await,
        "close/issue" => take::<close::Issue>(visit, step).await,
        _ => return None,
    })
}

/// The empty form, if the visit's address is a form's. It writes nothing, whatever the address says.
pub(crate) async fn show(visit: &Visit) -> Option<Shown> {
    at_address(visit, Step::Fill).await
}

/// Takes a form that was sent.
pub(crate) async fn submit(visit: &mut Visit, request: Request) -> Shown {
    let step = read_body(visit, request).await?;
    at_address(visit, step).await.unwrap_or_else(|| Err(Status::not_found("there is no such form")))
}
