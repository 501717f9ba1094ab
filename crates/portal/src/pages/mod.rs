//! The pages. Each makes its calls with the visitor's session, and lays out the answers.

mod audit;
mod bills;
mod disputes;
mod files;
mod hardware;
mod links;
mod month_end;
mod overview;
mod records;
mod report;
mod search;

use tonic::Status;

use crate::web::{Shown, Visit};

/// The page at the visit's address.
pub(crate) async fn show(visit: &Visit) -> Shown {
    match visit.page.as_str() {
        "" => overview::page(visit).await,
        "search" => search::page(visit).await,
        "contracts" => bills::contracts(visit).await,
        "contract" => bills::home(visit).await,
        "statements" => bills::statements(visit).await,
        "statement" => bills::statement(visit).await,
        "statement/outages" => bills::incidents(visit).await,
        "line" => bills::line(visit).await,
        "download" => files::statement(visit).await,
        "bundle" => files::bundle(visit).await,
        "key" => files::key(visit).await,
        "disputes" => disputes::list(visit).await,
        "dispute" => disputes::one(visit).await,
        "report" => report::page(visit).await,
        "map" => hardware::map_page(visit).await,
        "fleet" => hardware::fleet(visit).await,
        "collectors" => hardware::collectors(visit).await,
        "record" => records::page(visit).await,
        "audit" => audit::bridge(visit).await,
        "findings" => audit::findings(visit).await,
        "finding" => audit::finding(visit).await,
        "sample" => audit::sample(visit).await,
        "changes" => audit::changes(visit).await,
        "close" => month_end::close(visit).await,
        "close/contract" => month_end::blockers(visit).await,
        "outages" => month_end::outages(visit).await,
        "approvals" => month_end::approvals(visit).await,
        "approval" => month_end::approval(visit).await,
        _ => Err(Status::not_found("there is no such page")),
    }
}
