//! TLS for incoming connections. tonic's own offers only HTTP/2, which not every client speaks.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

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

const HANDSHAKES_MAX: usize = 512;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Tls(TlsAcceptor);

fn certificates(pem: &[u8], what: &str) -> Outcome<Vec<CertificateDer<'static>>> {
    let all =
        CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|it| !it.is_empty());
    Ok(all.ok_or_else(|| format!("{what} is not a certificate in PEM form"))?)
}

impl Tls {
    /// Each is the text of a PEM file. With `client_ca`, every client needs a certificate from it.
    pub fn new(chain: &[u8], key: &[u8], client_ca: Option<&[u8]>) -> Outcome<Self> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds, as the client does"
        )]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(pem) = client_ca {
            let mut roots = RootCertStore::empty();
            certificates(pem, "the clients' authority")?.into_iter().try_for_each(|it| roots.add(it))?;
            verifier =
                WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build()?;
        }
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "the key is not an unencrypted key in PEM form")?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(chain, "the certificate")?, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }

    /// Handshakes run side by side, so that a silent client holds up nobody.
    pub fn accept(
        self,
        mut connections: impl Stream<Item = std::io::Result<TcpStream>> + Unpin + Send + 'static,
    ) -> impl Stream<Item = std::io::Result<TlsStream<TcpStream>>> {
        let ((ready, accepted), room) = (mpsc::channel(1), Arc::new(Semaphore::new(HANDSHAKES_MAX)));
        tokio::spawn(async move {
            while let Ok(place) = room.clone().acquire_owned().await {
                let connection = tokio::select! {
                    Some(connection) = connections.next() => connection,
                    () = ready.closed() => break,
                };
                let (ready, handshake) = (ready.clone(), connection.map(|it| self.0.accept(it)));
                tokio::spawn(async move {
                    match async { tokio::time::timeout(HANDSHAKE_TIME, handshake?).await? }.await {
                        Ok(stream) => _ = ready.send(Ok(stream)).await,
                        Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
                    }
                    drop(place);
                });
            }
        });
        ReceiverStream::new(accepted)
    }
}
