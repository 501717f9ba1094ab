//! What is around every page.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use gpuledger_api::v1::Role;
use gpuledger_core::{Millis, Period, SECOND};
use gpuledger_render::plain;
use maud::{DOCTYPE, Markup, html};
use tonic::{Code, Status};

use super::words::{capitalized, month, sentence};
use crate::web::{HOME, Shown, Visit, address};

/// A heading of the menu, and its pages as paths below the portal's home and labels.
type MenuGroup = (&'static str, &'static [(&'static str, &'static str)]);

const CUSTOMER_MENU: &[MenuGroup] = &[(
    "",
    &[("", "Overview"), ("statements", "Statements"), ("disputes", "Disputes"), ("report", "Utilization")],
)];
const STAFF_MENU: &[MenuGroup] = &[
    ("", &[("", "Overview"), ("contracts", "Contracts")]),
    (
        "Month-end",
        &[("close", "Close"), ("outages", "Outages"), ("disputes", "Disputes"), ("approvals", "Approvals")],
    ),
    (
        "Audit",
        &[
            ("audit", "Reserved to active"),
            ("findings", "Findings"),
            ("changes", "Manual changes"),
            ("sample", "Sample"),
        ],
    ),
    ("Hardware", &[("fleet", "Fleet"), ("collectors", "Collectors"), ("report", "Utilization")]),
];
/// The menu's pages that are of one month, and so keep the month that is being looked at.
const MONTHLY_PAGES: [&str; 8] =
    ["close", "outages", "audit", "findings", "changes", "sample", "fleet", "report"];

/// What a page says after a form, by the `done` of its address.
const OUTCOMES: [(&str, &str); 8] = [
    ("recorded", "The change is recorded."),
    ("waiting", "Nothing has changed yet. This waits for a second person."),
    ("closed", "The statements are issued."),
    ("opened", "The dispute is open. Its answer will be on this page."),
    ("sent", "The message is sent."),
    ("decided", "The decision is recorded."),
    ("acknowledged", "The finding is acknowledged."),
    ("signed-in", "You are signed in. Choose your download again."),
];

pub(crate) fn document(code: StatusCode, title: &str, body: &Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (plain(title)) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/portal/style.css";
            }
            body { (body) }
        }
    };
    (code, Html(page.into_string())).into_response()
}

/// A page's heading, and its place among the others.
#[derive(Default)]
pub(crate) struct Frame {
    /// The page of the menu that it belongs under.
    section: &'static str,
    title: String,
    badge: Markup,
    /// One or two sentences under the title.
    lead: String,
    /// The labels and addresses of the pages that lead to it.
    trail: Vec<(String, String)>,
    month: Option<Period>,
    actions: Markup,
    code: StatusCode,
}

impl Frame {
    pub(crate) fn new(section: &'static str, title: impl Into<String>) -> Self {
        Self { section, title: title.into(), ..Self::default() }
    }

    pub(crate) fn badge(self, badge: Markup) -> Self {
        Self { badge, ..self }
    }

    pub(crate) fn lead(self, lead: impl Into<String>) -> Self {
        Self { lead: lead.into(), ..self }
    }

    /// Adds a page to the trail.
    pub(crate) fn under(mut self, label: impl Into<String>, link: String) -> Self {
        self.trail.push((label.into(), link));
        self
    }

    /// Names the page's month, with links to those on either side.
    pub(crate) fn month(self, period: Period) -> Self {
        Self { month: Some(period), ..self }
    }

    pub(crate) fn actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    pub(crate) fn code(self, code: StatusCode) -> Self {
        Self { code, ..self }
    }

    /// Never fails. It gives a result so that a page can end with it.
    pub(crate) fn show(self, visit: &Visit, content: &Markup) -> Shown {
        Ok(self.around(visit, content))
    }

    fn around(self, visit: &Visit, content: &Markup) -> Response {
        let outcome = OUTCOMES.iter().find(|(key, _)| *key == visit.asked("done"));
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            div.shell {
                (side(visit, self.section))
                main #main {
                    @if visit.portal.is_simulated {
                        p.simulated { "This cloud is simulated: its GPUs, customers and money are made up." }
                    }
                    @if let Some(age) = visit.age {
                        p.notice role="alert" { (staleness(age)) }
                    }
                    (self.heading(visit))
                    @if let Some((_, words)) = outcome { p.notice.good role="status" { (words) } }
                    (content)
                }
            }
        };
        let title =
            self.month.map_or(self.title.clone(), |period| format!("{}, {}", self.title, month(period)));
        document(self.code, &title, &body)
    }

    fn heading(&self, visit: &Visit) -> Markup {
        let link = |period: Period| visit.here(&[("period", &period.to_string()), ("at", "")]);
        html! {
            @if !self.trail.is_empty() {
                nav.trail aria-label="Breadcrumbs" {
                    @for (label, link) in &self.trail { a href=(link) { (plain(label)) } }
                }
            }
            div.heading {
                h1 { bdi { (plain(&self.title)) } " " (self.badge) }
                @if let Some(period) = self.month {
                    nav.months aria-label="Months" {
                        a href=(link(period.previous())) rel="prev" aria-label=(month(period.previous())) { "‹" }
                        b { (month(period)) }
                        a href=(link(period.next())) rel="next" aria-label=(month(period.next())) { "›" }
                    }
                }
            }
            @if !self.lead.is_empty() { p.lead { (plain(&self.lead)) } }
            @if !self.actions.0.is_empty() { div.actions { (self.actions) } }
        }
    }
}

fn menu(visit: &Visit, section: &str) -> Markup {
    // A month that was mistyped must not follow the visitor to every page.
    let period = visit.asked("period").parse::<Period>().map(|period| period.to_string()).unwrap_or_default();
    let period = if MONTHLY_PAGES.contains(&section) { period.as_str() } else { "" };
    let groups = if visit.is_staff() { STAFF_MENU } else { CUSTOMER_MENU };
    // A customer's bills are under its statements, and staff find them by contract.
    let section = if section == "statements" && visit.is_staff() { "contracts" } else { section };
    html! {
        @for (heading, pages) in groups {
            @if !heading.is_empty() { span.group { (heading) } }
            @for (page, label) in *pages {
                @let kept = if MONTHLY_PAGES.contains(page) { period } else { "" };
                a href=(address(page, &[("period", kept)])) aria-current=[(*page == section).then_some("page")] { (label) }
            }
        }
    }
}

fn person(visit: &Visit) -> Markup {
    let role = match visit.role() {
        Role::Billing => "Billing staff".to_owned(),
        other => capitalized(&other.as_str_name().trim_start_matches("ROLE_").to_lowercase()),
    };
    html! {
        @if let Some(token) = &visit.caller.token {
            form.person method="post" action="/portal/sign-out" {
                span { b { (plain(&token.name)) } small { (role) } }
                button { @if visit.portal.is_simulated { "Change role" } @else { "Sign out" } }
            }
        }
    }
}

fn staleness(age: Millis) -> String {
    format!(
        "This server cannot reach its database. What you see may be up to {} seconds old, and nothing can be changed for now.",
        age / SECOND + 1
    )
}

/// The provider's name, the search and the menu. A phone has the menu folded, and a wide screen has it open.
fn side(visit: &Visit, section: &str) -> Markup {
    let provider = &visit.caller.provider;
    let query = if visit.page == "search" { visit.asked("q") } else { "" };
    html! {
        header.side {
            a.brand href=(HOME) { @if provider.is_empty() { "gpuledger" } @else { (plain(provider)) } }
            details.folded {
                summary { "Menu" }
                nav aria-label="Main" { (menu(visit, section)) }
                (person(visit))
            }
            form.search role="search" action=(address("search", &[])) {
                input type="search" name="q" value=(query) placeholder="Search" aria-label="Search everything" required;
            }
            div.unfolded {
                nav aria-label="Main" { (menu(visit, section)) }
                (person(visit))
            }
        }
    }
}

/// The error page for `status`.
pub(crate) fn refusal(visit: &Visit, status: &Status) -> Response {
    let (code, title) = match status.code() {
        Code::PermissionDenied | Code::Unauthenticated => (StatusCode::FORBIDDEN, "Not open to you"),
        Code::NotFound => (StatusCode::NOT_FOUND, "Not found"),
        Code::InvalidArgument | Code::OutOfRange => (StatusCode::BAD_REQUEST, "That address is not right"),
        Code::FailedPrecondition | Code::Aborted => (StatusCode::CONFLICT, "Not possible now"),
        Code::Unavailable | Code::ResourceExhausted => (StatusCode::SERVICE_UNAVAILABLE, "Try again shortly"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "Something failed"),
    };
    let period = visit.asked("period");
    let has_bad_month =
        code == StatusCode::BAD_REQUEST && !period.is_empty() && period.parse::<Period>().is_err();
    let content = html! {
        p { (sentence(status.message())) }
        @if has_bad_month {
            form.filters action=(address(&visit.page, &[])) {
                @for (field, value) in visit.kept_fields().filter(|(field, _)| *field != "period") {
                    input type="hidden" name=(field) value=(value);
                }
                label { "Month" input name="period" value=(period) placeholder=(Visit::this_month()); }
                button { "Show" }
            }
        } @else {
            p { a.button href=(HOME) { "Go to the overview" } }
        }
    };
    Frame::new("error", title).code(code).around(visit, &content)
}
