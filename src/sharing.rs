//! The flags of a ledger that several servers share.

use std::net::SocketAddr;
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use gpuledger_bucket::{Bucket, Target};
use gpuledger_cluster::{DatabaseAddress, Settings};
use gpuledger_core::Millis;

use crate::flags::{check_folder, long_length, origin};
use crate::output::advice;

const HEADING: &str = "A shared ledger";
/// A snapshot is taken once the journal has grown by this many times what makes a save of the history due.
const SAVES_PER_SNAPSHOT: u64 = 16;

/// Where a shared ledger's parts are.
#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct SharedFlags {
    /// The PostgreSQL database that holds the journal, as postgres://USER@HOST:PORT/DATABASE
    ///
    /// Give the password in the variable PGPASSWORD. See docs/reference/shared-ledger.md for several hosts and TLS.
    // It is read later, since clap would print a value that it refuses.
    #[arg(long, value_name = "URL", requires_all = ["shared_store", "keys"])]
    shared_log: Option<String>,
    /// The folder or s3://BUCKET/PREFIX that holds the segments and snapshots
    // It is read later too, in case it is given the URL by mistake.
    #[arg(long, value_name = "TARGET", requires = "shared_log")]
    shared_store: Option<String>,
    /// The folder of the signing key, which all the servers must see
    #[arg(long, value_name = "DIR", requires = "shared_log")]
    keys: Option<PathBuf>,
}

/// How one server takes part in a shared ledger.
#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct MemberFlags {
    /// The URL at which the other servers reach this one [default: that of `--listen`]
    #[arg(long, value_name = "URL", value_parser = origin, requires = "shared_log")]
    advertise: Option<String>,
    /// While PostgreSQL is away, answer reads until they are this old [default: 5m]
    #[arg(long, value_name = "LENGTH", value_parser = long_length, requires = "shared_log")]
    read_age_max: Option<Millis>,
}

/// The values of [`SharedFlags`], checked against each other. Nothing has been called or made.
pub(crate) struct SharedParts {
    database: DatabaseAddress,
    store: Target,
    keys: PathBuf,
    cache: PathBuf,
}

fn is_within(path: &Path, target: &Target) -> bool {
    matches!(target, Target::Folder(folder) if path.starts_with(folder))
}

impl SharedFlags {
    /// `None` for an embedded ledger.
    pub(crate) fn check(&self, cache: &Path, backups: Option<&Target>) -> Result<Option<SharedParts>> {
        let (Some(url), Some(store), Some(keys)) = (&self.shared_log, &self.shared_store, &self.keys) else {
            return Ok(None);
        };
        let database = DatabaseAddress::parse(url)?;
        let store: &Target =
            &store.parse().map_err(|invalid| anyhow!("--shared-store: {}", advice(invalid)))?;
        store.check()?;
        check_folder("--keys", keys)?;

        let keys = absolute(keys)?;
        let whole_cache = absolute(cache)?;
        ensure!(
            !keys.starts_with(&whole_cache),
            "--keys is within --data, which is only a cache; give another folder"
        );
        ensure!(
            ![store].into_iter().chain(backups).any(|target| is_within(&keys, target)),
            "--keys is within --shared-store or --backup-to, where no key belongs; give another folder"
        );
        ensure!(
            !matches!(store, Target::Folder(folder) if folder.starts_with(&whole_cache)),
            "--shared-store is within --data, which is only a cache; give another folder"
        );
        ensure!(
            backups != Some(store),
            "--backup-to is --shared-store too; give the backups a place of their own"
        );
        Ok(Some(SharedParts { database, store: store.clone(), keys, cache: cache.to_owned() }))
    }
}

impl SharedParts {
    /// `save_after` is the flag of `serve`.
    pub(crate) fn open(self, save_after: u64) -> Result<Settings> {
        let Self { database, store, keys, cache } = self;
        let snapshot_bytes = save_after.max(1).saturating_mul(SAVES_PER_SNAPSHOT);
        let store = Bucket::create(&store)?;
        Ok(Settings { database, store, keys, cache, backups: None, cache_age_max: None, snapshot_bytes })
    }
}

impl MemberFlags {
    /// Fails if the other servers could not tell from `listened` where this one is.
    pub(crate) fn check(&self, listened: &[SocketAddr], has_tls: bool, is_behind_proxy: bool) -> Result<()> {
        let Some(url) = &self.advertise else {
            ensure!(
                !is_behind_proxy && listened.iter().all(|address| !address.ip().is_unspecified()),
                "the other servers cannot tell from --listen how to reach this one; give --advertise"
            );
            return Ok(());
        };
        let scheme = if has_tls { "https://" } else { "http://" };
        ensure!(
            is_behind_proxy || url.starts_with(scheme),
            "this server speaks {scheme}; write --advertise with that"
        );
        Ok(())
    }

    pub(crate) fn url(&self, listened: String) -> String {
        self.advertise.clone().unwrap_or(listened)
    }

    pub(crate) fn read_age_max(&self) -> Duration {
        self.read_age_max.map_or(Duration::from_mins(5), |age| Duration::from_millis(age.cast_unsigned()))
    }
}
