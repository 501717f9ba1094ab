//! What commands print. Results go to standard output, and everything else to standard error.

use std::error::Error;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use gpuledger_core::Invalid;
use gpuledger_render::plain;
use prost::Message;
use serde_json::Value;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

impl Output {
    /// Prints one message of a stream as one line. Returns whether anyone still reads.
    pub(crate) fn offer_line<M: prost::Message>(
        &self,
        message: &M,
        text: impl FnOnce(&M) -> String,
    ) -> Result<bool> {
        offer(&match self.format {
            Format::Text => text(message),
            Format::Json => format!("{}\n", json(message)?),
        })
    }

    /// Prints `lines` or `value`, as `--format` asks.
    pub(crate) fn show_lines(self, lines: &[String], value: &Value) -> Result<()> {
        match self.format {
            Format::Text => print(&lines.iter().map(|line| plain(line) + "\n").collect::<String>()),
            Format::Json => print_json(value),
        }
    }

    /// Prints `message` as JSON or through `text`, as `--format` asks.
    pub(crate) fn show<M: Message>(self, message: &M, text: impl FnOnce(&M) -> String) -> Result<()> {
        match self.format {
            Format::Text => print(&text(message)),
            Format::Json => print_json(&json(message)?),
        }
    }
}

pub(crate) fn json(message: &impl Message) -> Result<Value> {
    gpuledger_api::json::to_json(message).map_err(anyhow::Error::from_boxed)
}

pub(crate) fn print_json(value: &Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    offer(text).map(drop)
}

/// Prints `text`, and returns whether anyone is still reading.
pub(crate) fn offer(text: impl AsRef<[u8]>) -> Result<bool> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("the output could not be written"),
    }
}

pub(crate) fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "note: {}", plain(text));
}

/// An error in words, with its root cause.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let text = match error.downcast_ref::<tonic::Status>() {
        Some(status) if status.source().is_some() => {
            "the connection to the server was lost, or it wants other TLS settings; a write may or may not be stored, and is safe to repeat"
                .to_owned()
        }
        Some(status) => status.message().to_owned(),
        None => error.to_string(),
    };
    let cause = error.chain().skip(1).last().map(ToString::to_string).filter(|cause| !text.contains(cause));
    match cause {
        Some(cause) => format!("{text}: {cause}"),
        None => text,
    }
}

pub(crate) fn complain(error: &anyhow::Error) {
    let text = describe(error);
    let _ = writeln!(std::io::stderr(), "error: {}", text.lines().map(plain).collect::<Vec<_>>().join("\n"));
}

/// Reads the value of a flag.
pub(crate) fn flag<T: FromStr<Err = Invalid>>(text: &str) -> Result<T, String> {
    text.parse().map_err(advice)
}

/// What is wrong with a value, and what to do about it.
pub(crate) fn advice(Invalid { problem, remedy, .. }: Invalid) -> String {
    format!("{problem}; {remedy}")
}

/// Writes `content` to `out` or, without one, to standard output. Only text is written to a terminal.
pub(crate) fn deliver(content: &[u8], is_text: bool, out: Option<&Path>) -> Result<()> {
    let Some(path) = out else {
        ensure!(is_text || !std::io::stdout().is_terminal(), "that format is not text; give --out FILE");
        return offer(content).map(drop);
    };
    crate::drafts::write_file(path, |file| Ok(file.write_all(content)?))
        .with_context(|| format!("{} cannot be written", path.display()))
}
