//! Reads the database's URL. No message repeats any part of it that could be a password.

use std::fmt;
use std::sync::Arc;

use gpuledger_api::client::is_loopback;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::error::{Error, Result};

const FORM: &str = "write it as postgres://USER@HOST:PORT/DATABASE, with any @, ? or % in a password \
                    percent-encoded";

/// Where the shared log is, and how it is reached.
#[derive(Clone)]
pub struct DatabaseAddress {
    /// One for each host. They are tried apart, so that one that hangs does not hide the next.
    pub(super) hosts: Vec<Config>,
    pub(super) tls: MakeRustlsConnect,
}

/// The options of a URL that are about TLS. The driver knows only some of them.
#[derive(Default)]
struct TlsOptions {
    mode: Option<String>,
    authority: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

fn refusal(problem: impl fmt::Display) -> Error {
    Error::Refused(format!("the URL of the shared log will not do: {problem}"))
}

impl TlsOptions {
    /// Returns the query's other options too, as they were written.
    fn take(query: &str) -> (Self, String) {
        let mut options = Self::default();
        let mut others = Vec::new();
        for pair in query.split('&') {
            let Some((key, value)) = form_urlencoded::parse(pair.as_bytes()).next() else { continue };
            match &*key {
                "sslmode" => options.mode = Some(value.into()),
                "sslrootcert" => options.authority = Some(value.into()),
                "sslcert" => options.certificate = Some(value.into()),
                "sslkey" => options.key = Some(value.into()),
                _ => others.push(pair),
            }
        }
        (options, others.join("&"))
    }

    /// TLS is used unless the host is this machine. With it, the certificate is always checked.
    fn mode_for(&self, host: &Host) -> Result<SslMode> {
        let is_local = !matches!(host, Host::Tcp(name) if !is_loopback(name));
        match self.mode.as_deref() {
            Some("disable") => Ok(SslMode::Disable),
            None if is_local && self.authority.is_none() => Ok(SslMode::Disable),
            None | Some("require" | "verify-ca" | "verify-full") => Ok(SslMode::Require),
            Some(_) => Err(refusal("write sslmode=verify-full, or sslmode=disable")),
        }
    }

    fn connector(&self) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match self.authority.as_deref() {
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(path) => read_certificates("sslrootcert", path)?,
        });

        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(refusal)?
            .with_root_certificates(roots);
        let config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|_| refusal("sslkey is not a file with an unencrypted key in PEM form"))?;
                builder
                    .with_client_auth_cert(read_certificates("sslcert", certificate)?, key)
                    .map_err(refusal)?
            }
            _ => return Err(refusal("give both sslcert and sslkey, or neither")),
        };
        Ok(MakeRustlsConnect::new(config))
    }
}

fn read_certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
    let unusable = || refusal(format!("{option} is not a file with a certificate in PEM form"));
    all.ok().filter(|all| !all.is_empty()).ok_or_else(unusable)
}

impl DatabaseAddress {
    /// A password that `url` lacks is taken from the variable PGPASSWORD.
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        let rest = ["postgres://", "postgresql://"].into_iter().find_map(|scheme| url.strip_prefix(scheme));
        // With a second @, part of a password would be taken for the host's name.
        let rest = rest.filter(|rest| rest.matches('@').count() <= 1).ok_or_else(|| refusal(FORM))?;
        let (credentials, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        // The @ may then be in an option, such as `password`.
        if credentials.contains('?') {
            return Err(refusal(FORM));
        }
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = location.split_once('/').unwrap_or((location, ""));
        let (tls, query) = TlsOptions::take(query);

        let config_of = |host: &str| {
            // The driver's own error may quote part of a password.
            let parsed = format!("postgres://{credentials}{host}/{database}?{query}").parse::<Config>();
            let mut config = parsed.map_err(|_| refusal(format!("{FORM}, and check its options")))?;
            let [host] = config.get_hosts() else { return Err(refusal(FORM)) };
            let mode = tls.mode_for(host)?;
            config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
            if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
                // A secret from a file often ends in a line break.
                config.password(password.trim_end_matches(['\r', '\n']));
            }
            Ok(config)
        };
        Ok(Self { hosts: hosts.split(',').map(config_of).collect::<Result<_>>()?, tls: tls.connector()? })
    }
}

/// The host and the port, for messages.
pub(super) fn name_of(config: &Config) -> String {
    let port = config.get_ports().first().copied().unwrap_or(5432);
    match config.get_hosts().first() {
        Some(Host::Tcp(name)) => format!("{name}:{port}"),
        Some(Host::Unix(path)) => path.display().to_string(),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn modes(url: &str) -> Vec<(String, SslMode)> {
        DatabaseAddress::parse(url).unwrap().hosts.iter().map(|it| (name_of(it), it.get_ssl_mode())).collect()
    }

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        assert_eq!(
            modes("postgres://u:p@127.0.0.1:1,db.example.com,[::1]:3/ledger"),
            [
                ("127.0.0.1:1".to_owned(), SslMode::Disable),
                ("db.example.com:5432".to_owned(), SslMode::Require),
                ("::1:3".to_owned(), SslMode::Disable)
            ]
        );
        assert_eq!(modes("postgresql:///ledger?host=/run/postgresql")[0].1, SslMode::Disable);
        assert_eq!(modes("postgres://u@localhost/l?sslmode=verify-full")[0].1, SslMode::Require);
        assert_eq!(modes("postgres://u@db/l?connect_timeout=3&sslmode=disable")[0].1, SslMode::Disable);
    }

    #[test]
    fn a_password_may_hold_what_divides_a_url() {
        let address = DatabaseAddress::parse("postgres://u:a/b%3Fc,d%40e@localhost/l\n").unwrap();
        assert_eq!(address.hosts[0].get_password(), Some(b"a/b?c,d@e".as_slice()));
    }

    #[test]
    fn no_refusal_repeats_a_password() {
        for url in [
            "mysql://u:hunter2@db/l",
            "host=db password=hunter2",
            "postgres://u:a@hunter2@db/l",
            "postgres://db/l?user=u&password=p@hunter2",
            "postgres://u:hunter2/l",
            "postgres://u:hunter2@db:port/l",
            "postgres://u:hunter2@/l",
            "postgres://u@db/l?password=a&hunter2=b",
            "postgres://u:hunter2@db/l?sslmode=prefer",
            "postgres://u:hunter2@db/l?sslrootcert=absent.pem",
            "postgres://u:hunter2@db/l?sslcert=alone.pem",
        ] {
            let message = DatabaseAddress::parse(url).err().expect(url).to_string();
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
