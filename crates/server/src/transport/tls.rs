//! TLS for incoming connections. tonic's own offers only HTTP/2, which not every client speaks.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::Identity;

const HANDSHAKES_MAX: usize = 512;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// A server's certificate and key, and which clients it accepts.
pub struct Tls {
    acceptor: TlsAcceptor,
    /// The hash of the certificate, by which the other servers of a shared ledger know this one.
    pub certificate_sha256: Vec<u8>,
    /// The same certificate and key, for calling those servers.
    pub identity: Identity,
}

/// Reads one or more certificates. `what` names the file in an error.
fn certificates(pem: &[u8], what: &str) -> Outcome<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(all) if !all.is_empty() => Ok(all),
        _ => Err(format!("{what} is not a certificate in PEM form").into()),
    }
}

impl Tls {
    /// Each argument is the text of a PEM file. With `client_ca`, every client needs a certificate from it.
    pub fn new(chain: &[u8], key: &[u8], client_ca: Option<&[u8]>) -> Outcome<Self> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds, as the client does"
        )]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());

        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(pem) = client_ca {
            let mut roots = RootCertStore::empty();
            for certificate in certificates(pem, "the clients' authority")? {
                roots.add(certificate)?;
            }
            verifier =
                WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build()?;
        }

        let identity = Identity::from_pem(chain, key);
        let chain = certificates(chain, "the certificate")?;
        let certificate_sha256 = Sha256::digest(&chain[0]).to_vec();

        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "the key is not an unencrypted key in PEM form")?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), certificate_sha256, identity })
    }

    /// Wraps each connection in TLS. Handshakes run side by side, so that a silent client holds up nobody.
    pub fn accept(
        self,
        mut connections: impl Stream<Item = std::io::Result<TcpStream>> + Unpin + Send + 'static,
    ) -> impl Stream<Item = std::io::Result<TlsStream<TcpStream>>> {
        let acceptor = self.acceptor;
        let (ready, accepted) = mpsc::channel(1);
        let room = Arc::new(Semaphore::new(HANDSHAKES_MAX));
        tokio::spawn(async move {
            while let Ok(place) = room.clone().acquire_owned().await {
                let connection = tokio::select! {
                    Some(connection) = connections.next() => connection,
                    () = ready.closed() => break,
                };
                let ready = ready.clone();
                let handshake = connection.map(|socket| acceptor.accept(socket));
                tokio::spawn(async move {
                    let in_time = async { tokio::time::timeout(HANDSHAKE_TIME, handshake?).await? };
                    match in_time.await {
                        Ok(stream) => {
                            let _ = ready.send(Ok(stream)).await;
                        }
                        Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
                    }
                    drop(place);
                });
            }
        });
        ReceiverStream::new(accepted)
    }
}
