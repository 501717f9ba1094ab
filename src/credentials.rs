//! The token and the TLS settings with which a command reaches a server, and the reading of their files.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::client::{Bearer, Remote, is_loopback};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

const HEADING: &str = "Access to a server";
pub(crate) const TOKEN_VARIABLE: &str = "GPULEDGER_TOKEN";
const FILE_BYTES_MAX: u64 = 1 << 20;
/// The permissions that a secret's file must not have. A group may read it, which is how Kubernetes
/// mounts a secret for a user that is not root.
const OTHERS_BITS: u32 = 0o007;

#[derive(clap::Args)]
pub(crate) struct Credentials {
    /// A file that holds your token [default: the variable GPULEDGER_TOKEN]
    #[arg(long, help_heading = HEADING, value_name = "FILE", requires = "server")]
    token_file: Option<PathBuf>,
    /// The authority that signed the server's certificate [default: the system's]
    #[arg(long, help_heading = HEADING, value_name = "PEM", requires = "server")]
    tls_ca: Option<PathBuf>,
    /// Your certificate, for a server that asks for one
    #[arg(long, help_heading = HEADING, value_name = "PEM", requires_all = ["tls_key", "server"])]
    tls_cert: Option<PathBuf>,
    /// The private key of `--tls-cert`
    #[arg(long, help_heading = HEADING, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub(crate) fn read_small(path: &Path) -> Result<Vec<u8>> {
    read_at_most(path, FILE_BYTES_MAX)
}

pub(crate) fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("{} cannot be read", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is over {limit} bytes; check the path", path.display());
    Ok(bytes)
}

/// Reads a secret, and refuses a file that is open to other users.
pub(crate) fn read_private(path: &Path) -> Result<Vec<u8>> {
    let is_exposed = path.metadata().is_ok_and(|file| file.is_file() && file.mode() & OTHERS_BITS != 0);
    ensure!(!is_exposed, "{0} is open to every user of this machine; run `chmod 600 {0}`", path.display());
    read_small(path)
}

/// The text, without the byte order mark and the line end that an editor may add.
pub(crate) fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').trim().to_owned()
}

impl Credentials {
    fn bearer(&self) -> Result<Option<Bearer>> {
        let (source, bytes) = match (&self.token_file, std::env::var_os(TOKEN_VARIABLE)) {
            (Some(path), _) => (path.display().to_string(), read_private(path)?),
            (None, Some(text)) if !text.is_empty() => (TOKEN_VARIABLE.to_owned(), text.into_encoded_bytes()),
            (None, _) => return Ok(None),
        };
        let bearer = Bearer::new(&trimmed(&bytes));
        bearer.map(Some).with_context(|| {
            format!("{source} does not hold a token; put the secret in it as plain text, and nothing else")
        })
    }

    pub(crate) fn reach_all(&self, servers: &[Endpoint]) -> Result<Vec<Remote>> {
        servers.iter().map(|server| self.reach(server)).collect()
    }

    /// Adds the token and the TLS settings to `server`. It does not connect.
    pub(crate) fn reach(&self, server: &Endpoint) -> Result<Remote> {
        let bearer = self.bearer()?;
        let uri = server.uri();
        if uri.scheme_str() != Some("https") {
            ensure!(
                self.tls_ca.is_none() && self.tls_cert.is_none(),
                "{uri} does not use TLS; write it with https://"
            );
            let is_private = bearer.is_none() || uri.host().is_some_and(is_loopback);
            ensure!(is_private, "{uri} would carry the token in the clear; write it with https://");
            return Ok(Remote { endpoint: server.clone(), bearer: bearer.unwrap_or_default() });
        }

        let mut tls = match &self.tls_ca {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_small(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            tls = tls.identity(Identity::from_pem(read_small(certificate)?, read_private(key)?));
        }
        let endpoint = server
            .clone()
            .tls_config(tls)
            .context("TLS cannot be set up; check --tls-ca, --tls-cert and --tls-key, and that each certificate is of version 3")?;
        Ok(Remote { endpoint, bearer: bearer.unwrap_or_default() })
    }
}
