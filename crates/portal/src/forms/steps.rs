//! The steps that every form goes through, and what keeps it from being forged or taken twice.

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect};
use base64::prelude::{BASE64_STANDARD, Engine};
use gpuledger_api::v1;
use maud::{Markup, html};
use prost::Message;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::layout::Frame;
use crate::layout::inputs::{Field, Input, hidden};
use crate::layout::parts::card;
use crate::layout::words::{readable, sentence};
use crate::web::{Shown, Visit, address, fields, is_foreign, own_address};

/// The one field that takes a file. Later steps carry what was read from it as `evidence`.
pub(super) const EVIDENCE: Field = Field::optional("evidence_file", "Your own evidence", Input::File)
    .hint("Optional: the file that gpuledger verify --against writes with --out.");
const ACTOR: Field =
    Field::required("actor", "Your name", Input::Text).hint("It is recorded with the change.");
/// The fields that steer a form, and are no part of what it writes.
const STEERING: [&str; 3] = ["step", "key", "seal"];
const FIELDS_MAX: usize = 100;

pub(super) enum Step {
    Fill,
    /// The form is shown again, with what is wrong.
    Refill(String),
    Review,
    Confirm,
}

/// A form before it is sent.
pub(super) struct Blank {
    pub(super) frame: Frame,
    /// What the visitor should see first.
    pub(super) context: Markup,
    pub(super) fields: Markup,
}

/// What a form would do.
#[derive(Default)]
pub(super) struct Effect {
    pub(super) change: Markup,
    pub(super) money: Markup,
    pub(super) approval_reasons: Vec<String>,
    /// The label of the button that confirms it.
    pub(super) button: String,
    /// If this is given, the form is confirmed only while it stays the same.
    pub(super) seal: String,
}

pub(super) trait Form {
    /// Whether confirming looks at the effect again, to compare its seal.
    const IS_SEALED: bool = false;

    /// This spares a visitor a form that it could not confirm. The API decides what may be done.
    fn is_offered(visit: &Visit) -> bool;

    async fn blank(visit: &Visit) -> Result<Blank, Status>;

    async fn effect(visit: &Visit) -> Result<Effect, Status>;

    /// Makes the write, which must be safe to repeat. Returns the address to go on to.
    async fn commit(visit: &Visit) -> Result<String, Status>;
}

/// The id under which the API takes this form once, however often it is sent.
pub(super) fn request_id(visit: &Visit) -> String {
    let mut hasher = Sha256::new();
    for field in
        visit.fields.iter().filter(|(name, _)| !STEERING.contains(&name.as_str()) && *name != "actor")
    {
        hasher.update(format!("{field:?}"));
    }
    format!("portal-{}", hex::encode(&hasher.finalize()[..16]))
}

/// The actor of a dry run. An open server's visitor gives a name only when confirming.
pub(super) fn trial_actor(visit: &Visit) -> String {
    Some(visit.actor()).filter(|name| !name.is_empty()).unwrap_or_else(|| "someone".to_owned())
}

/// The page that the form came from or else `default`, showing its latest figures and what was `done`.
pub(super) fn back_or(visit: &Visit, default: String, done: &str) -> String {
    let back = own_address(visit.asked("back")).map_or(default, str::to_owned);
    format!("{back}{}done={done}&fresh=1", if back.contains('?') { '&' } else { '?' })
}

pub(super) fn evidence(visit: &Visit) -> Result<Option<v1::Comparison>, Status> {
    let decoded = |text| v1::Comparison::decode(BASE64_STANDARD.decode(text).ok()?.as_slice()).ok();
    let read = |text| {
        decoded(text).ok_or_else(|| Status::invalid_argument("the evidence was damaged; attach it again"))
    };
    Some(visit.asked("evidence")).filter(|text| !text.is_empty()).map(read).transpose()
}

/// A form for the page `route`, which leads to its review.
pub(super) fn form(visit: &Visit, route: &str, fields: &Markup) -> Markup {
    let is_again = visit.page == route && !visit.asked("once").is_empty();
    let once =
        if is_again { visit.asked("once").to_owned() } else { hex::encode(rand::random::<[u8; 16]>()) };
    let back = own_address(visit.asked("back")).filter(|_| visit.page == route);
    html! {
        form.entry method="post" action=(address(route, &[])) enctype="multipart/form-data" {
            (hidden("key", &visit.form_key))
            (hidden("once", &once))
            (hidden("back", back.unwrap_or_default()))
            (fields)
            div.buttons {
                button.primary { "Review" }
                @if let Some(back) = back { a href=(back) { "Cancel" } }
            }
        }
    }
}

/// Adds the fields of the request's body to the visit's, and returns the step that they ask for.
pub(super) async fn read_body(visit: &mut Visit, request: Request) -> Result<Step, Status> {
    let forged = || {
        Status::permission_denied(
            "that form is not from this session's pages; open it again, and send it from there",
        )
    };
    if is_foreign(request.headers()) {
        return Err(forged());
    }
    let is_multipart =
        request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"));
    let mut file = Bytes::new();
    if is_multipart {
        let mut parts = Multipart::from_request(request, &()).await.map_err(unreadable)?;
        while visit.fields.len() < FIELDS_MAX
            && let Some(part) = parts.next_field().await.map_err(unreadable)?
        {
            let name = part.name().unwrap_or_default().to_owned();
            let content = part.bytes().await.map_err(unreadable)?;
            if name == EVIDENCE.name {
                file = content;
            } else {
                visit.fields.insert(name, String::from_utf8_lossy(&content).into_owned());
            }
        }
    } else {
        let body = Bytes::from_request(request, &()).await.map_err(unreadable)?;
        visit.fields.extend(fields(&body).into_iter().take(FIELDS_MAX));
    }
    if !bool::from(visit.asked("key").as_bytes().ct_eq(visit.form_key.as_bytes())) {
        return Err(forged());
    }

    if !file.is_empty() {
        match v1::Comparison::from_report(&file) {
            Ok(read) => {
                visit.fields.insert("evidence".to_owned(), BASE64_STANDARD.encode(read.encode_to_vec()))
            }
            Err(invalid) => return Ok(Step::Refill(format!("the file is of no use, since {invalid}"))),
        };
    }
    Ok(match visit.asked("step") {
        "confirm" => Step::Confirm,
        "edit" => Step::Fill,
        _ => Step::Review,
    })
}

fn unreadable(error: impl std::fmt::Display) -> Status {
    Status::invalid_argument(format!("the form cannot be read ({error}); it may hold at most 32 MiB"))
}

pub(super) async fn take<F: Form>(visit: &Visit, step: Step) -> Shown {
    if !F::is_offered(visit) && !matches!(step, Step::Confirm) {
        return Err(Status::permission_denied(
            "your role may not make this change; ask someone whose role may",
        ));
    }
    let outcome = match step {
        Step::Fill => return fill::<F>(visit, None).await,
        Step::Refill(problem) => return fill::<F>(visit, Some(problem)).await,
        Step::Review => review::<F>(visit, false).await,
        Step::Confirm => confirm::<F>(visit).await,
    };
    match outcome {
        Err(status)
            if matches!(
                status.code(),
                Code::InvalidArgument | Code::FailedPrecondition | Code::AlreadyExists
            ) =>
        {
            fill::<F>(visit, Some(problem_in(&status))).await
        }
        other => other,
    }
}

/// The API's complaint, without the path of its field in the request.
fn problem_in(status: &Status) -> String {
    let mut parts = status.get_details_error_info().map(|info| info.metadata).unwrap_or_default();
    match ["field", "problem", "remedy"].map(|key| parts.remove(key)) {
        [Some(path), Some(problem), Some(remedy)] => {
            let field = path.rsplit('.').next().unwrap_or_default().replace('_', " ");
            format!("{field}{}{problem}; {remedy}", if field.is_empty() { "" } else { ": " })
        }
        _ => status.message().to_owned(),
    }
}

async fn fill<F: Form>(visit: &Visit, problem: Option<String>) -> Shown {
    let Blank { frame, context, fields } = F::blank(visit).await?;
    let content = html! {
        @if let Some(problem) = &problem { p.notice.bad role="alert" { (sentence(problem)) " Nothing was changed." } }
        (context)
        section.card { (form(visit, &visit.page, &fields)) }
    };
    frame.code(if problem.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK }).show(visit, &content)
}

async fn review<F: Form>(visit: &Visit, has_changed: bool) -> Shown {
    let Effect { change, money, approval_reasons, button, seal } = F::effect(visit).await?;
    let frame =
        F::blank(visit).await?.frame.lead("Nothing has changed yet. Check this, and then confirm it.");
    let is_passed_on = |name: &str| !STEERING.contains(&name) && name != ACTOR.name;
    let content = html! {
        @if has_changed { p.notice role="alert" { "The ledger has changed since you looked, so nothing was done. This is how it stands now." } }
        (card("The change", &change))
        (card("Its effect on money", &money))
        @if !approval_reasons.is_empty() {
            p.notice { "It will wait for a second person, because " (readable(&approval_reasons.join(", and "))) "." }
        }
        form.entry method="post" action=(address(&visit.page, &[])) {
            @for (name, value) in visit.fields.iter().filter(|(name, _)| is_passed_on(name)) {
                input type="hidden" name=(name) value=(value);
            }
            (hidden("key", &visit.form_key))
            (hidden("seal", &seal))
            @if visit.caller.token.is_none() { (ACTOR.show(visit, "")) }
            div.buttons {
                @if !button.is_empty() {
                    button.primary name="step" value="confirm" {
                        @if approval_reasons.is_empty() { (button) } @else { "Send for approval" }
                    }
                }
                button name="step" value="edit" formnovalidate { "Go back" }
            }
        }
    };
    frame.show(visit, &content)
}

/// The approval that a write waits for, if that is why it failed.
fn approval_id(status: &Status) -> Option<String> {
    status.get_details_error_info()?.metadata.remove("approval_id")
}

async fn confirm<F: Form>(visit: &Visit) -> Shown {
    if F::IS_SEALED {
        let seal = match F::effect(visit).await {
            Ok(effect) => effect.seal,
            // A second sending of a form that waits for approval.
            Err(status) if approval_id(&status).is_some() => String::new(),
            Err(status) => return Err(status),
        };
        if !seal.is_empty() && seal != visit.asked("seal") {
            return review::<F>(visit, true).await;
        }
    }
    let next = match F::commit(visit).await {
        Ok(next) => next,
        Err(status) => {
            address("approval", &[("id", &approval_id(&status).ok_or(status)?), ("done", "waiting")])
        }
    };
    visit.note_write();
    Ok(Redirect::to(&next).into_response())
}

/// The API's sentences about money, one to a line.
pub(super) fn sentences(all: &[String]) -> Markup {
    html! { @for each in all { p { (readable(each)) } } }
}
