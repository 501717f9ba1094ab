//! Adding, changing and withdrawing a record. A change keeps every field that its form does not show.

use gpuledger_api::json;
use gpuledger_api::v1::{self, fact::Kind};
use gpuledger_core::Invalid;
use gpuledger_core::facts::Change;
use gpuledger_render::sheet::number;
use maud::{Markup, html};
use serde_json::{Map, Value};
use tonic::{Code, Status};

use super::record_kinds::{GPU_IDS, RecordKind, kind_named};
use super::steps::{Blank, Effect, Form, back_or, request_id, sentences, trial_actor};
use crate::layout::Frame;
use crate::layout::inputs::{Field, Input, hidden, passed_on};
use crate::layout::parts::{details, text};
use crate::layout::records::{fields_of, kind_of, title_of};
use crate::layout::words::{figure, month, printed, signed};
use crate::web::{Visit, address};

pub(super) const WHY: Field = Field::required("why", "Why you make this change", Input::Text)
    .hint("It is kept for auditors. No customer sees it.");
/// A review shows no more records, or changed amounts, than this.
const SHOWN_MAX: usize = 20;
const RECORDS_MAX: usize = 100;

/// A change, with the version that it replaces if there is one.
pub(super) type Replacement = (Option<v1::FactChange>, v1::FactChange);

fn invalid(error: impl ToString) -> Status {
    Status::invalid_argument(error.to_string())
}

/// The record's latest version, which may be its withdrawal.
async fn latest(visit: &Visit, name: &str) -> Result<Option<v1::FactVersion>, Status> {
    match visit.api().get_fact(v1::GetFactRequest { name: name.to_owned(), as_of: None }).await {
        Ok(answer) => Ok(answer.into_inner().version),
        Err(status) if status.code() == Code::NotFound => Ok(None),
        Err(status) => Err(status),
    }
}

async fn existing(visit: &Visit) -> Result<(i64, v1::FactChange), Status> {
    let version = latest(visit, visit.asked("name")).await?;
    let version = version.ok_or_else(|| Status::not_found("there is no such record"))?;
    Ok((version.position, version.change.unwrap_or_default()))
}

/// The version after `old`, which stands whatever came before. Without `fact`, it is a withdrawal.
pub(super) fn following(
    visit: &Visit,
    name: &str,
    old: Option<v1::FactChange>,
    fact: Option<v1::Fact>,
) -> Replacement {
    let change = v1::FactChange {
        name: name.to_owned(),
        void: fact.is_none(),
        fact,
        revision: old.as_ref().map_or(0, |old| old.revision.saturating_add(1)),
        reason: visit.asked(WHY.name).to_owned(),
        reference: String::new(),
    };
    (old.filter(|old| !old.void), change)
}

async fn write(
    visit: &Visit,
    all: &[Replacement],
    validate_only: bool,
) -> Result<v1::WriteFactsResponse, Status> {
    let request = v1::WriteFactsRequest {
        changes: all.iter().map(|(_, change)| change.clone()).collect(),
        request_id: if validate_only { String::new() } else { request_id(visit) },
        validate_only,
        with_effects: true,
        actor: if validate_only { trial_actor(visit) } else { visit.actor() },
    };
    Ok(visit.api().write_facts(request).await?.into_inner())
}

pub(super) async fn commit(visit: &Visit, all: &[Replacement]) -> Result<String, Status> {
    match write(visit, all, false).await {
        // The first sending of this very form has moved the revisions on.
        Err(status) if status.code() == Code::AlreadyExists => {}
        other => drop(other?),
    }
    let name = all.last().map_or("", |(_, change)| &change.name);
    Ok(back_or(visit, address("record", &[("name", name)]), "recorded"))
}

pub(super) async fn effect(visit: &Visit, all: &[Replacement]) -> Result<Effect, Status> {
    let answer = write(visit, all, true).await?;
    let unknown = unknown_hardware(visit, all).await?;
    let change = html! {
        @if let Some(name) = unknown { p.notice { "The inventory has no “" (text(&name)) "”. Check the name." } }
        @for (old, new) in all.iter().take(SHOWN_MAX) { (difference(old.as_ref(), new)) }
        @if all.len() > SHOWN_MAX { p { "And " (all.len() - SHOWN_MAX) " more." } }
        @for message in answer.results.iter().filter_map(|result| result.message.as_ref()).take(SHOWN_MAX) {
            p.notice { (text(message)) }
        }
    };
    let money = html! { (sentences(&answer.effects[..answer.effects.len().min(SHOWN_MAX)])) (due_table(&answer.due_changes)) };
    Ok(Effect {
        change,
        money,
        approval_reasons: answer.approval_reasons,
        button: "Record it".to_owned(),
        seal: String::new(),
    })
}

/// The node or GPU that an allocation or an outage names, if the ledger does not know it.
async fn unknown_hardware(visit: &Visit, all: &[Replacement]) -> Result<Option<String>, Status> {
    use v1::allocation::Target as Held;
    use v1::incident::Target as Down;
    let name = match all.last().and_then(|(_, change)| change.fact.clone()?.kind) {
        Some(Kind::Allocation(v1::Allocation {
            target: Some(Held::Gpu(name) | Held::Node(name)), ..
        })) => name,
        Some(Kind::Incident(v1::Incident { target: Some(Down::Gpu(name) | Down::Node(name)), .. })) => name,
        _ => return Ok(None),
    };
    let request = v1::SearchRequest { query: name.clone() };
    let hits = visit.api().search(request).await?.into_inner().hits;
    let is_known = hits.iter().any(|hit| hit.id == name && ["node", "gpu"].contains(&hit.kind.as_str()));
    Ok((!is_known).then_some(name))
}

/// A new record's fields or, for one that exists, those that change.
fn difference(old: Option<&v1::FactChange>, new: &v1::FactChange) -> Markup {
    let Some(old) = old else {
        return html! { h3 { "New: " (text(&title_of(new))) } (details(fields_of(new))) };
    };
    if new.void {
        return html! { h3 { "Withdrawn: " (text(&title_of(old))) } (details(fields_of(old))) };
    }
    let [was, is] = [old, new].map(fields_of);
    let value = |side: &[(String, String)], label: &str| {
        side.iter().find(|(own, _)| own == label).map_or("nothing".to_owned(), |(_, value)| value.clone())
    };
    let added = is.iter().filter(|(label, _)| was.iter().all(|(own, _)| own != label));
    let changed = was.iter().chain(added).map(|(label, _)| (label, value(&was, label), value(&is, label)));
    let changed = Vec::from_iter(
        changed.filter(|(_, was, is)| was != is).map(|(label, was, is)| (label, format!("{was} → {is}"))),
    );
    html! {
        h3 { (text(&title_of(old))) }
        @if changed.is_empty() { p { "It stays as it is, and is recorded as checked by you." } } @else { (details(changed)) }
    }
}

fn due_table(changes: &[v1::DueChange]) -> Markup {
    html! {
        @if !changes.is_empty() {
            div.scroll tabindex="0" role="group" aria-label="Amounts due" {
                table.stacks {
                    thead { tr { th { "Draft" } th.number { "Due now" } th.number { "Due after" } th.number { "Change" } } }
                    @for change in changes.iter().take(SHOWN_MAX) {
                        @let difference = number(change.after()) - number(change.before());
                        tbody { tr {
                            th scope="row" { (text(&change.contract)) ", " (month(&change.period)) }
                            td.number data-label="Due now" { (figure(change.before())) }
                            td.number data-label="Due after" { (figure(change.after())) }
                            td.number data-label="Change" { b { (signed(&printed(&difference, &change.currency_code))) } " " (change.currency_code) }
                        } }
                    }
                }
            }
            @if changes.len() > SHOWN_MAX { p { "And " (changes.len() - SHOWN_MAX) " more drafts." } }
            p.note { "A change to a closed month shows on the first draft after it, as a correction." }
        }
    }
}

pub(super) struct Edit;

impl Edit {
    fn kind(visit: &Visit) -> Result<&'static RecordKind, Status> {
        let kind = kind_named(visit.asked("name")).or(kind_named(visit.asked("new")));
        kind.ok_or_else(|| Status::not_found("there is no form for that kind of record"))
    }

    /// The fields of `change` in the API's JSON.
    fn content(kind: &RecordKind, change: Option<&v1::FactChange>) -> Map<String, Value> {
        let fact = change.and_then(|change| json::to_json(change.fact.as_ref()?).ok()).unwrap_or_default();
        fact.get(kind.key).and_then(Value::as_object).cloned().unwrap_or_default()
    }

    /// A field's value as its input shows it. A browser shows a time only to the second.
    fn shown(field: &Field, value: Option<&Value>) -> String {
        match value {
            Some(Value::String(time)) if field.input == Input::Time => {
                time.get(..19).unwrap_or_default().to_owned()
            }
            Some(Value::String(text)) => text.clone(),
            Some(Value::Array(items)) => Vec::from_iter(items.iter().filter_map(Value::as_str)).join(", "),
            _ => String::new(),
        }
    }

    /// Puts what was typed into `content`. A field that was left alone keeps its exact value.
    fn apply(visit: &Visit, field: &Field, content: &mut Map<String, Value>) {
        let mut typed = visit.asked(field.name).to_owned();
        if field.input == Input::Time && typed.len() == "2026-06-01T00:00".len() {
            typed += ":00";
        }
        if !visit.fields.contains_key(field.name) || typed == Self::shown(field, content.get(field.name)) {
            return;
        }
        let value = match field.input {
            _ if typed.is_empty() => return drop(content.remove(field.name)),
            Input::Time => Value::from(typed + "Z"),
            _ if field.name == "accounts" => {
                typed.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()
            }
            _ => Value::from(typed),
        };
        content.insert(field.name.to_owned(), value);
    }

    /// The record that `content` gives, and its name.
    fn fact(kind: &RecordKind, content: Map<String, Value>) -> Result<(String, v1::Fact), Status> {
        let whole = Value::Object(Map::from_iter([(kind.key.to_owned(), content.into())]));
        let fact: v1::Fact = json::from_json(whole.to_string().as_bytes()).map_err(|error| {
            let is_ambiguous = error.to_string().contains("oneof");
            invalid(if is_ambiguous {
                "two fields are given of which only one may be"
            } else {
                "a time cannot be read"
            })
        })?;
        let change = Change::try_from(v1::FactChange { fact: Some(fact.clone()), ..Default::default() })
            .map_err(|found| {
                let field = found.field.rsplit('.').next().unwrap_or_default().replace('_', " ");
                invalid(Invalid { field, ..found })
            })?;
        Ok((change.name.to_string(), fact))
    }

    async fn changes(visit: &Visit) -> Result<Vec<Replacement>, Status> {
        let kind = Self::kind(visit)?;
        let name = visit.asked("name");
        let old = if name.is_empty() { None } else { Some(existing(visit).await?.1) };
        let mut content = Self::content(kind, old.as_ref());
        kind.fields.iter().for_each(|field| Self::apply(visit, field, &mut content));
        if old.is_none() && kind.needs_id {
            content.insert("id".to_owned(), request_id(visit).get(..15).unwrap_or_default().into());
        }

        let mut contents = vec![content.clone()];
        if old.is_none() && kind.key == "gpu" {
            let with_id =
                |id: &str| content.clone().into_iter().chain([("id".to_owned(), id.into())]).collect();
            contents = visit
                .asked(GPU_IDS.name)
                .split([' ', ','])
                .filter(|id| !id.is_empty())
                .map(with_id)
                .collect();
        }
        if !(1..=RECORDS_MAX).contains(&contents.len()) {
            return Err(invalid(format!("a form adds 1 to {RECORDS_MAX} GPUs; import a file for more")));
        }

        let mut all = Vec::new();
        for content in contents {
            let (new_name, fact) = Self::fact(kind, content)?;
            let replaced = latest(visit, &new_name).await?.and_then(|version| version.change);
            let is_another =
                replaced.as_ref().is_some_and(|other| !other.void && other.fact.as_ref() != Some(&fact));
            if new_name != name && is_another {
                return Err(invalid(format!("there is such a record already ({new_name}); change that one")));
            }
            if new_name != name && old.is_some() && kind.key == "contract" {
                return Err(invalid("a contract keeps its id; add a new contract for another"));
            }
            // Some records are named by their fields, and one whose name changes is a new record.
            if new_name != name && old.is_some() {
                all.push(following(visit, name, old.clone(), None));
            }
            all.push(following(visit, &new_name, replaced, Some(fact)));
        }
        Ok(all)
    }
}

/// Refuses a form whose record someone else has changed since the form was shown. A second sending of the same
/// form finds its own reason there, and passes.
async fn check_unchanged(visit: &Visit) -> Result<(), Status> {
    if visit.asked("name").is_empty() {
        return Ok(());
    }
    let Some(version) = latest(visit, visit.asked("name")).await? else { return Ok(()) };
    let is_own = version.actor == visit.actor()
        && version.change.is_some_and(|change| change.reason == visit.asked(WHY.name));
    if version.position == visit.number("position") || (is_own && visit.asked("step") == "confirm") {
        return Ok(());
    }
    Err(Status::aborted(format!(
        "{} has changed this record since you opened the form; open it again",
        version.actor
    )))
}

/// The position of the version that the form was first shown with.
fn position_field(visit: &Visit, position: i64) -> Markup {
    hidden("position", visit.fields.get("position").unwrap_or(&position.to_string()))
}

impl Form for Edit {
    fn is_offered(visit: &Visit) -> bool {
        visit.is_writer()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let kind = Self::kind(visit)?;
        let old = if visit.asked("name").is_empty() { None } else { Some(existing(visit).await?) };
        let content = Self::content(kind, old.as_ref().map(|(_, change)| change));
        let fields = html! {
            (passed_on(visit, &["name", "new"]))
            @if let Some((position, _)) = &old { (position_field(visit, *position)) }
            @for field in kind.fields { (field.show(visit, &Self::shown(field, content.get(field.name)))) }
            (WHY.show(visit, ""))
        };
        let section = if kind.key == "incident" { "outages" } else { "close" };
        let frame = Frame::new(section, kind.titles[usize::from(old.is_some())]);
        let frame = frame.lead(old.map(|(_, change)| title_of(&change)).unwrap_or_default());
        Ok(Blank { frame, context: html! {}, fields })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        check_unchanged(visit).await?;
        effect(visit, &Self::changes(visit).await?).await
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        check_unchanged(visit).await?;
        commit(visit, &Self::changes(visit).await?).await
    }
}

pub(super) struct Withdraw;

impl Withdraw {
    async fn changes(visit: &Visit) -> Result<[Replacement; 1], Status> {
        check_unchanged(visit).await?;
        let (_, old) = existing(visit).await?;
        Ok([following(visit, visit.asked("name"), Some(old), None)])
    }
}

impl Form for Withdraw {
    fn is_offered(visit: &Visit) -> bool {
        visit.is_writer()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let (position, change) = existing(visit).await?;
        let frame = Frame::new("close", format!("Withdraw a record: {}", kind_of(&change.name)))
            .lead("It then counts for nothing, and its history stays.");
        let fields =
            html! { (passed_on(visit, &["name"])) (position_field(visit, position)) (WHY.show(visit, "")) };
        Ok(Blank { frame, context: details(fields_of(&change)), fields })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        effect(visit, &Self::changes(visit).await?).await
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        commit(visit, &Self::changes(visit).await?).await
    }
}
