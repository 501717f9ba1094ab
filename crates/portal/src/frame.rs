//! What is around every page.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use gpuledger_core::Period;
use gpuledger_render::plain;
use maud::{DOCTYPE, Markup, html};
use tonic::{Code, Status};

use crate::visit::{Visit, address};

// The menu's pages, as paths below the portal's home and labels.
const COMMON_PAGES: [(&str, &str); 2] = [("", "Contracts"), ("report", "Utilization")];
const STAFF_PAGES: [(&str, &str); 4] =
    [("fleet", "Fleet"), ("collectors", "Collectors"), ("findings", "Findings"), ("close", "Close")];
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Adds the security headers that every response carries.
pub(crate) async fn protect(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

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

/// Puts `content` below the menu. `section` is the page of the menu that it belongs under, and `trail` has
/// the labels and addresses of the pages that lead to it.
pub(crate) fn page(
    visit: &Visit,
    section: &str,
    title: &str,
    trail: &[(String, String)],
    content: &Markup,
) -> Response {
    let period = visit.asked("period");
    let provider = &visit.caller.provider;
    let mut pages = COMMON_PAGES.to_vec();
    if visit.is_staff() {
        pages.extend(STAFF_PAGES);
    }

    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header {
            b { @if provider.is_empty() { "gpuledger" } @else { (plain(provider)) } }
            nav aria-label="Main" {
                @for (page, label) in pages {
                    a href=(address(page, &[("period", &period)]))
                        aria-current=[(page == section).then_some("page")] { (label) }
                }
            }
            @if let Some(token) = &visit.caller.token {
                form method="post" action="/portal/sign-out" {
                    span.note { (plain(&token.name)) }
                    button { "Sign out" }
                }
            }
        }
        main #main {
            @if !trail.is_empty() {
                nav.trail aria-label="Breadcrumbs" {
                    @for (label, link) in trail { a href=(link) { (plain(label)) } " / " }
                }
            }
            (content)
        }
    };
    document(StatusCode::OK, title, &body)
}

/// A title, with links to the months on either side.
pub(crate) fn monthly(title: &str, period: Period, page: &str, query: &[(&str, &str)]) -> Markup {
    let link = |period: Period| address(page, &[query, &[("period", &period.to_string())]].concat());
    html! {
        div.bar {
            h1 { (plain(title)) ", " span.whole-word { (period) } }
            nav aria-label="Months" {
                a.button href=(link(period.previous())) rel="prev" { "← " (period.previous()) }
                a.button href=(link(period.next())) rel="next" { (period.next()) " →" }
            }
        }
    }
}

/// A link to the next page of a list, unless `token` is empty.
pub(crate) fn next_page_link(page: &str, query: &[(&str, &str)], token: &str) -> Markup {
    html! {
        @if !token.is_empty() {
            p { a.button href=(address(page, &[query, &[("page", token)]].concat())) { "Next page" } }
        }
    }
}

/// Gives `message` a capital letter and a full stop.
pub(crate) fn sentence(message: &str) -> String {
    let mut characters = message.chars();
    let first = characters.next().unwrap_or(' ');
    plain(&format!("{}{}.", first.to_uppercase(), characters.as_str()))
}

/// The error page for `status`.
pub(crate) fn refusal(visit: &Visit, status: &Status) -> Response {
    let (code, title) = match status.code() {
        Code::PermissionDenied | Code::Unauthenticated => (StatusCode::FORBIDDEN, "Not yours to see"),
        Code::NotFound => (StatusCode::NOT_FOUND, "Not found"),
        Code::InvalidArgument | Code::OutOfRange => (StatusCode::BAD_REQUEST, "That address is not right"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "Something failed"),
    };
    let content = html! { h1 { (title) } p { (sentence(status.message())) } };
    (code, page(visit, "error", title, &[], &content)).into_response()
}
