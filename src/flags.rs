//! Flags that several commands share.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use gpuledger_api::fields::{stamp, text_of};
use gpuledger_api::v1;
use gpuledger_core::reconcile::Dimension;
use gpuledger_core::{DAY, Invalid, Millis, Period, SECOND, Zone, exact};
use rust_decimal::Decimal;
use tonic::transport::Uri;

use crate::output::{advice, flag, note};

#[derive(clap::Args)]
pub(crate) struct Actor {
    /// The name to record as the author, unless a token names you [default: your login name]
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
}

impl Actor {
    pub(crate) fn name(&self) -> String {
        let login = || ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        self.actor
            .clone()
            .or_else(login)
            .unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}

/// A range of months that includes both of its ends.
#[derive(Clone, Copy)]
pub(crate) struct Months {
    pub(crate) first: Period,
    pub(crate) last: Period,
}

impl FromStr for Months {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let months = Self { first: first.parse()?, last: last.parse()? };
        if months.last < months.first {
            return Err(Invalid::new("the range runs backwards", "give the earlier month first"));
        }
        Ok(months)
    }
}

#[derive(clap::Args)]
pub(crate) struct AsOfFlag {
    /// Use only what the ledger knew at this position or time
    ///
    /// Digits alone are a position, so write a date with its hyphens. A time with no offset is in
    /// `--time-zone` if the command has that flag, and otherwise in UTC.
    #[arg(long, value_name = "POSITION|TIME")]
    as_of: Option<String>,
}

impl AsOfFlag {
    /// A time without an offset is in `zone`.
    pub(crate) fn read(&self, zone: &Zone) -> Result<Option<v1::AsOf>> {
        let Some(text) = &self.as_of else { return Ok(None) };
        if let Ok(position) = text.parse() {
            return Ok(Some(v1::AsOf { position: Some(position), time: None }));
        }
        let time = gpuledger_import::parse_time(text, zone)
            .map_err(|invalid| anyhow!("--as-of takes a position or a time: {}", advice(invalid)))?;
        Ok(Some(v1::AsOf { position: None, time: stamp(time) }))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Audience {
    #[default]
    Provider,
    Customer,
}

impl From<Audience> for i32 {
    fn from(audience: Audience) -> Self {
        match audience {
            Audience::Provider => v1::Audience::Provider.into(),
            Audience::Customer => v1::Audience::Customer.into(),
        }
    }
}

#[derive(Default, clap::Args)]
pub(crate) struct ByFlag {
    /// Break each statement down by this label, such as team, or by site, workload or account
    #[arg(long, value_name = "LABEL", value_parser = flag::<Dimension>)]
    by: Option<Dimension>,
}

impl ByFlag {
    pub(crate) fn key(&self) -> String {
        text_of(self.by.as_ref())
    }

    /// Checks that the server has broken `statements` down, and warns if the label seems to be misspelt.
    pub(crate) fn check(&self, statements: &[v1::Statement]) -> Result<()> {
        let Some(by) = &self.by else { return Ok(()) };
        if statements.iter().any(|statement| statement.breakdown_by.is_none()) {
            bail!("the server is of a release that has no --by; upgrade it");
        }
        let mut parts = statements.iter().flat_map(|statement| &statement.breakdown);
        if statements.iter().any(|statement| statement.part.is_none())
            && parts.all(|part| part.label_value().is_none())
        {
            note(&format!("no use on these statements has a value for {by}"));
        }
        Ok(())
    }
}

/// Reads a length from a second to a century.
pub(crate) fn long_length(text: &str) -> Result<Millis, String> {
    match gpuledger_import::parse_duration(text).map_err(advice)? {
        length if (SECOND..=36_500 * DAY).contains(&length) => Ok(length),
        _ => Err(advice(Invalid::expected("a length from 1s to 36500d", text, "write it as 5m or 90d"))),
    }
}

/// Reads a server's URL. Its own paths begin at the root, so the URL may have none.
pub(crate) fn origin(text: &str) -> Result<String, &'static str> {
    let url = text.trim_end_matches('/');
    let is_origin = |uri: Uri| {
        let has_no_user = uri.authority().is_some_and(|authority| !authority.as_str().contains('@'));
        matches!(uri.scheme_str(), Some("http" | "https"))
            && has_no_user
            && uri.path() == "/"
            && uri.query().is_none()
    };
    url.parse()
        .is_ok_and(is_origin)
        .then(|| url.to_owned())
        .ok_or("write it as https://HOST or https://HOST:PORT, with no path")
}

/// Checks that no file is in the way of a folder that will be made if it is not there.
pub(crate) fn check_folder(flag: &str, path: &Path) -> Result<()> {
    if let Some(file) = path.ancestors().find(|ancestor| ancestor.is_file()) {
        bail!("{} is a file; give {flag} a folder", file.display());
    }
    Ok(())
}

/// Reads a number from 0 to a billion, and ignores a currency sign before it.
pub(crate) fn rate(text: &str) -> Result<Decimal, &'static str> {
    let rate = exact::parse_decimal(text.trim_start_matches(['$', '€', '£'])).ok();
    rate.filter(|rate| (Decimal::ZERO..=Decimal::from(1_000_000_000)).contains(rate))
        .ok_or("write a price such as 2.99")
}

/// In the help of `collect`, the heading of the flags that only a live collector takes.
pub(crate) const NVML_HEADING: &str = "Reading NVML";
