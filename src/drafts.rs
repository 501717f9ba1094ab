//! Results that are written under a hidden name first, so that a command that is interrupted leaves no part of one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{Builder, TempDir};

/// Only a process that is killed outright leaves such a name behind.
const PREFIX: &str = ".gpuledger-unfinished-";

pub(crate) fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

fn parent_of(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(path.parent().unwrap_or(&path).to_owned())
}

/// Has `fill` write the file at `path`. Until it has finished, whatever was there stays.
pub(crate) fn write_file(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let old = path.metadata().ok();
    // A pipe or a device cannot be replaced, and nor can the file that /dev/stdout leads to.
    if old.as_ref().is_some_and(|old| !old.is_file()) || path.starts_with("/dev") || path.starts_with("/proc")
    {
        return fill(&mut File::create(path)?);
    }

    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft =
        Builder::new().prefix(PREFIX).make_in(parent_of(&target)?, |name| File::create_new(name))?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    fill(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(target).map_err(|refused| refused.error)?;
    Ok(())
}

/// Has `fill` write the files `names` in a hidden folder, and then puts them in `out`, in that order.
pub(crate) async fn write_folder<T>(
    out: &Path,
    names: &[&str],
    fill: impl AsyncFnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let unusable = || format!("{} cannot be written; give another folder", out.display());
    let stop = crate::signals::stop_request()?;
    let draft = hidden_folder_for(out).with_context(unusable)?;
    let filled = stop
        .run_until_cancelled(fill(draft.path()))
        .await
        .context("interrupted, and nothing was written")??;
    publish(&draft, out, names).with_context(unusable)?;
    Ok(filled)
}

/// The folder is on the same file system as `out`, so that a rename can move its files there.
fn hidden_folder_for(out: &Path) -> io::Result<TempDir> {
    let home = if out.exists() { out.to_owned() } else { parent_of(out)? };
    fs::create_dir_all(&home)?;
    Builder::new().prefix(PREFIX).tempdir_in(home)
}

fn publish(draft: &TempDir, out: &Path, names: &[&str]) -> io::Result<()> {
    for name in names {
        File::open(draft.path().join(name))?.sync_all()?;
    }
    if !out.exists() {
        return fs::rename(draft.path(), out);
    }
    names.iter().try_for_each(|name| fs::rename(draft.path().join(name), out.join(name)))
}
