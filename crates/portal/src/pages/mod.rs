//! The pages. Each makes its calls with the visitor's token, and lays out the answers.

mod contracts;
mod heat;
mod heat_states;
mod oversight;
mod report;
mod statements;

use tonic::Status;

use crate::visit::{Shown, Visit};

/// The page at `name`, which is its path below the portal's home.
pub(crate) async fn show(name: &str, visit: &mut Visit) -> Shown {
    match name {
        "" => contracts::list(visit).await,
        "contract" => contracts::one(visit).await,
        "statement" => statements::show(visit).await,
        "download" => statements::download(visit).await,
        "line" => statements::line(visit).await,
        "report" => report::page(visit).await,
        "map" => heat::page(visit).await,
        "fleet" => oversight::fleet(visit).await,
        "collectors" => oversight::collectors(visit).await,
        "findings" => oversight::findings(visit).await,
        "close" => oversight::close(visit).await,
        _ => Err(Status::not_found("there is no such page")),
    }
}
