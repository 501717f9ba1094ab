//! Downloads: a statement in each format, its bundle of evidence, and the provider's public key.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use gpuledger_api::v1;
use gpuledger_render::sheet::evidence_files;
use maud::html;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::layout::Frame;
use crate::layout::words::sentence;
use crate::web::{Shown, Visit, address};

const CHUNK_BYTES: usize = 256 << 10;
const QUEUED_CHUNKS_MAX: usize = 4;

/// A download. `name` must be safe in a header as it is.
pub(super) fn attachment(name: &str, media_type: &str, content: impl Into<Body>) -> Shown {
    let disposition = format!("attachment; filename=\"{name}\"");
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], content.into()).into_response())
}

pub(super) async fn statement(visit: &Visit) -> Shown {
    let format =
        v1::ExportFormat::from_str_name(&format!("EXPORT_FORMAT_{}", visit.asked("format").to_uppercase()));
    let request = v1::ExportStatementRequest {
        statement: Some(visit.statement()),
        format: format.ok_or_else(|| Status::invalid_argument("the address names no format"))?.into(),
        audience: v1::Audience::Customer.into(),
    };
    let file = visit.api().export_statement(request).await?.into_inner();
    if !file.warnings.is_empty() && !visit.asked("warn").is_empty() {
        return warning_page(visit, &file.warnings);
    }

    // The API's name is of ASCII only. A browser that can is given the contract's own letters too.
    let contract = visit.asked("contract");
    let in_letters =
        |is_kept: fn(char) -> bool| contract.replace(|letter| !is_kept(letter) && letter != '-', "_");
    let own_name = file.file_name.replacen(
        &in_letters(|letter| letter.is_ascii_alphanumeric()),
        &in_letters(char::is_alphanumeric),
        1,
    );
    let mut disposition = format!("attachment; filename=\"{}\"", file.file_name);
    if own_name != file.file_name {
        disposition += &format!(
            "; filename*=UTF-8''{}",
            String::from_iter(form_urlencoded::byte_serialize(own_name.as_bytes()))
        );
    }
    Ok(([(CONTENT_TYPE, file.media_type), (CONTENT_DISPOSITION, disposition)], file.content).into_response())
}

fn warning_page(visit: &Visit, warnings: &[String]) -> Shown {
    let content = html! {
        @for warning in warnings { p.notice { (sentence(warning.split(';').next().unwrap_or(warning))) } }
        p { "The amounts are not affected. The HTML file shows every name as it is written, and a browser can print it." }
        div.actions {
            a.button.primary href=(visit.here(&[("format", "html")])) { "Download the HTML" }
            a.button href=(visit.here(&[("warn", "")])) { "Download this file anyway" }
        }
    };
    let statement = ["contract", "period", "number"].map(|field| (field, visit.asked(field)));
    let frame = Frame::new("statements", "This file cannot show everything");
    frame.under("The statement", address("statement", &statement)).show(visit, &content)
}

/// The key that is in use. A bundle has the chain from any earlier key to it.
pub(super) async fn key(visit: &Visit) -> Shown {
    let keys = visit.api().get_keys(v1::GetKeysRequest {}).await?.into_inner().keys;
    let key = keys.last().ok_or_else(|| Status::not_found("the ledger has no key yet"))?;
    let [_, name] = evidence_files(0);
    attachment(&name, "text/plain; charset=utf-8", format!("{}\n", key.verifier_key))
}

/// Hands what is written to the response. It blocks while the visitor is slow, and fails once that has gone.
struct Outgoing(mpsc::Sender<io::Result<Bytes>>);

impl Write for Outgoing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A bundle may be larger than memory, so it is zipped as it is sent.
pub(super) async fn bundle(visit: &Visit) -> Shown {
    let number = visit.number("number");
    let mut parts = visit
        .api()
        .export_bundle(v1::ExportBundleRequest { number, ..Default::default() })
        .await?
        .into_inner();
    // A refusal comes as the first part, and can still be shown as a page.
    let first = parts.message().await?;

    let (sender, chunks) = mpsc::channel(QUEUED_CHUNKS_MAX);
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || {
        let mut archive =
            ZipWriter::new_stream(BufWriter::with_capacity(CHUNK_BYTES, Outgoing(sender.clone())));
        match add_files(&mut archive, first, parts, &runtime) {
            Ok(()) => drop(archive.finish().map(|mut rest| rest.flush())),
            // An error breaks the download off, so that no browser takes a part for the whole.
            Err(error) => drop(sender.blocking_send(Err(error))),
        }
    });
    let [name, _] = evidence_files(number);
    attachment(&name, "application/zip", Body::from_stream(ReceiverStream::new(chunks)))
}

fn add_files(
    archive: &mut ZipWriter<impl Write + io::Seek>,
    mut part: Option<v1::ExportBundleResponse>,
    mut rest: Streaming<v1::ExportBundleResponse>,
    runtime: &Handle,
) -> io::Result<()> {
    let mut open_file = String::new();
    while let Some(v1::ExportBundleResponse { file, content }) = part {
        if file != open_file {
            archive.start_file(&file, SimpleFileOptions::default().large_file(true))?;
            open_file = file;
        }
        archive.write_all(&content)?;
        part = runtime.block_on(rest.message()).map_err(io::Error::other)?;
    }
    Ok(())
}
