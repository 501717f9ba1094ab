//! `gpuledger serve`

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use gpuledger_ledger::{Ledger, Options};
use tokio::net::TcpListener;

use crate::{connection, output, signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The ledger's folder; a new or empty one becomes a ledger
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The address to listen on; with port 0, a free one is chosen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    listen: String,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let ledger = Ledger::open(&self.data, Options::default())?;
        let listener = TcpListener::bind(&self.listen).await.map_err(|error| {
            anyhow!("cannot listen on {}: {error}; give --listen a free address, as HOST:PORT", self.listen)
        })?;
        let (address, stop) = (listener.local_addr()?, signals::stop_request()?);
        if !address.ip().is_loopback() {
            tracing::warn!(%address, "anyone who can reach this address can read and write the ledger");
        }
        tracing::info!(data = ?self.data, position = ledger.position(), "opened the ledger");
        output::print(&format!("Listening on http://{address}\n"))?;
        connection::serve(ledger, listener, stop).await
    }
}
