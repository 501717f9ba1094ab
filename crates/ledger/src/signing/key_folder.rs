//! The secret keys: one file each, which only its owner can read.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gpuledger_frames::{AtPath, sync_folder};
use gpuledger_proof::{Signer, VerifierKey};

use crate::error::{Error, Result};

pub(crate) struct KeyFolder {
    path: PathBuf,
}

impl KeyFolder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    fn path_of(&self, key: &VerifierKey) -> PathBuf {
        self.path.join(format!("{}.key", key.id()))
    }

    /// Whether there is a file for `key`, sound or not.
    pub(crate) fn has(&self, key: &VerifierKey) -> bool {
        self.path_of(key).exists()
    }

    /// The file is on disk when this returns.
    pub(crate) fn save(&self, signer: &Signer) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path).at_path(&self.path)?;
        let path = self.path_of(signer.public());
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path).at_path(&path)?;
        file.write_all(signer.to_secret().as_bytes()).at_path(&path)?;
        file.sync_all().at_path(&path)?;
        // The folder itself may be new, so its parent is synced too.
        for folder in self.path.ancestors().take(2) {
            sync_folder(folder)?;
        }
        Ok(())
    }

    /// If the key is lost, the error ends with `remedy`.
    pub(crate) fn read(&self, key: &VerifierKey, remedy: &str) -> Result<Signer> {
        let path = self.path_of(key);
        let refusal = |problem: String| Error::Key { path: path.clone(), problem };
        let secret = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(refusal(format!("the signing key is missing; {remedy}")));
            }
            other => other.at_path(&path)?,
        };
        if fs::metadata(&path).at_path(&path)?.permissions().mode() & 0o077 != 0 {
            let problem = "others than its owner have rights to the signing key; chmod 600 it, and rotate it if they may have read it";
            return Err(refusal(problem.to_owned()));
        }
        signer_of(key, &String::from_utf8_lossy(&secret))
            .ok_or_else(|| refusal(format!("the signing key is damaged; {remedy}")))
    }

    /// Takes `key` from a copy of a key folder.
    pub(crate) fn adopt(&self, key: &VerifierKey, copy: &Path) -> Result<()> {
        let path = Self::new(copy.to_owned()).path_of(key);
        let signer = fs::read_to_string(&path).ok().and_then(|secret| signer_of(key, &secret));
        let problem = "the backup's signing key is not there; give the copy of `keys` from its time, or restore without one";
        self.save(&signer.ok_or(Error::Key { path, problem: problem.to_owned() })?)
    }

    pub(crate) fn remove(&self, key: &VerifierKey) -> Result<()> {
        let path = self.path_of(key);
        if path.exists() {
            fs::remove_file(&path).at_path(&path)?;
        }
        Ok(())
    }
}

/// Reads `secret`, if it is the private half of `key`.
fn signer_of(key: &VerifierKey, secret: &str) -> Option<Signer> {
    Signer::from_secret(secret).filter(|signer| signer.public() == key)
}
