//! Small HTTP servers on loopback. Each turns a request's head into a status and a body.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::Sandbox;
use crate::tls::certify;

fn serve<S: Read + Write>(
    wrap: impl Fn(TcpStream) -> S + Send + 'static,
    mut answer: impl FnMut(&str) -> (u16, String) + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let converse = move |mut socket: S| {
        let lines = BufReader::new(&mut socket).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
        if !head.is_empty() {
            let (status, body) = answer(&head);
            let fields = "Content-Type: text/plain; version=0.0.4\r\nConnection: close";
            let _ = write!(
                socket,
                "HTTP/1.1 {status} -\r\n{fields}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    };
    std::thread::spawn(move || listener.incoming().flatten().map(wrap).for_each(converse));
    address
}

pub(crate) fn serve_http(answer: impl FnMut(&str) -> (u16, String) + Send + 'static) -> SocketAddr {
    serve(|socket| socket, answer)
}

/// Its authority is written to `NAME.ca`.
pub(crate) fn serve_https(
    sandbox: &Sandbox,
    name: &str,
    answer: impl FnMut(&str) -> (u16, String) + Send + 'static,
) -> SocketAddr {
    certify(sandbox, name);
    let certificate = CertificateDer::from_pem_file(sandbox.path(&format!("{name}.pem"))).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path(&format!("{name}.key"))).unwrap();
    #[expect(deprecated, reason = "it is the provider that the product is built with")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap());
    serve(move |socket| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket), answer)
}
