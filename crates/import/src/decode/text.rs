//! A file as text, whatever its encoding and line ends.

use std::borrow::Cow;
use std::io::{self, BufRead, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use gpuledger_core::Invalid;

use crate::outcome::Diagnostic;

/// How much of a file is looked at to recognise it.
const HEAD_BYTES: u64 = 256 << 10;
const LINE_BYTES_MAX: u64 = 1 << 20;

/// Decodes one cell or line. Each is judged by itself, since a file may be joined from several exports.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    // Nearly all are ASCII, for which a detector would only take time.
    let encoding = if bytes.is_ascii() { UTF_8 } else { detect(bytes) };
    let (text, _had_errors) = encoding.decode_without_bom_handling(bytes);
    text
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    // A name is too short to tell one code page from another. The detector's only way to favour
    // Windows-1252 is the top-level domain of a country that uses it.
    const WESTERN_DOMAIN: &[u8] = b"uk";
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Allow)
}

pub(crate) fn unreadable(error: io::Error) -> Diagnostic {
    Diagnostic::new(
        0,
        format!("the file cannot be read: {error}"),
        "check the path, its permissions and that it is whole",
    )
}

/// NUL bytes stand where rows once were, so they are refused and not skipped.
pub(crate) fn nul_bytes() -> Invalid {
    Invalid::new(
        "the text holds NUL bytes, as two writers, a crash or a rotated log leave, so rows may be lost",
        "check what is missing, and then remove them with tr -d '\\000'",
    )
}

fn read_head(reader: &mut impl Read) -> Result<Vec<u8>, Diagnostic> {
    let mut head = Vec::new();
    reader.take(HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
    Ok(head)
}

/// A file's bytes, with `\n` line ends and no byte order mark. UTF-16 is converted to UTF-8.
pub(crate) struct Text {
    head: Cursor<Vec<u8>>,
    rest: Box<dyn Read>,
}

impl Text {
    pub(super) fn new(mut file: Box<dyn Read>) -> Result<Self, Diagnostic> {
        let raw = read_head(&mut file)?;
        // No detector knows UTF-16 without a byte order mark, but its ASCII has a zero in every other byte.
        let encoding = match raw.as_slice() {
            [1..=0x7F, 0, 1..=0x7F, 0, ..] => Some(UTF_16LE),
            [0, 1..=0x7F, 0, 1..=0x7F, ..] => Some(UTF_16BE),
            _ => None,
        };
        let mut builder = DecodeReaderBytesBuilder::new();
        let decoded = builder
            .encoding(encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(raw).chain(file));
        let mut rest = Box::new(LineEnds { inner: decoded, after_return: false });

        let head = read_head(&mut rest)?;
        if head.iter().take(1024).any(|byte| *byte == 0) {
            let is_text = |byte: &u8| *byte == 0 || *byte >= b' ' || byte.is_ascii_whitespace();
            if head.iter().all(is_text) && head.contains(&b'\n') {
                return Err(Diagnostic { line: 0, invalid: nul_bytes() });
            }
            return Err(Diagnostic::new(0, "this is not a text file", "give CSV, xlsx, JSON or TOML"));
        }
        Ok(Self { head: Cursor::new(head), rest })
    }

    /// The beginning of the file, before any of it is read.
    pub(crate) fn head(&self) -> String {
        let lines: Vec<Cow<str>> = self.head.get_ref().split(|byte| *byte == b'\n').map(decode).collect();
        lines.join("\n")
    }

    pub(crate) fn is_all_in_head(&self) -> bool {
        (self.head.get_ref().len() as u64) < HEAD_BYTES
    }

    /// Skips the first `count` lines, which must be within the head.
    pub(crate) fn skip_lines(&mut self, count: usize) {
        let lines = self.head.get_ref().split_inclusive(|byte| *byte == b'\n').take(count);
        self.head.set_position(lines.map(|line| line.len() as u64).sum());
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.head).chain(&mut self.rest).read(buffer)
    }
}

/// Turns `\r\n` and `\r` into `\n`.
struct LineEnds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.inner.read(buffer)?;
            if !self.after_return && !buffer[..length].contains(&b'\r') {
                return Ok(length);
            }
            let mut kept = 0;
            for index in 0..length {
                let byte = buffer[index];
                if !(byte == b'\n' && self.after_return) {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}

/// Calls `on_line` with each line and its number, until it fails or returns false.
pub(crate) fn each_line(
    text: Text,
    mut on_line: impl FnMut(u64, &str) -> Result<bool, Diagnostic>,
) -> Result<(), Diagnostic> {
    let mut reader = io::BufReader::new(text);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let mut limited = (&mut reader).take(LINE_BYTES_MAX + 1);
        let length = limited.read_until(b'\n', &mut line).map_err(unreadable)?;
        if length == 0 {
            break;
        }
        if length as u64 > LINE_BYTES_MAX {
            return Err(Diagnostic::new(
                number,
                "the line is longer than 1 MiB",
                "look for missing line breaks",
            ));
        }
        if !on_line(number, &decode(&line))? {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use encoding_rs::{SHIFT_JIS, WINDOWS_1252};

    use super::*;

    #[test]
    fn western_names_read_the_same_in_utf_8_and_windows_1252() {
        let names = "Müller GmbH|Société Générale|São Paulo|Ødegård|Núñez|café|Ångström|€5|£2.99|25 °C|naïve|Città|Þórður|\
            Crème brûlée|Æther|Straße|Acme – East|“Acme”|O’Neil|µs|1\u{a0}000|Tromsø|Liège|é|½ GPU|Acme®|Œuvre|\
            Garðabær|Curaçao|Sääksmäki|Jyväskylä|Väärä Öljy|INFORMAÇÃO|Conceição|Soluções|Größe|ÉTÉ|Åäö AB|« Acme »|Škoda";
        for name in names.split('|') {
            for text in [name.to_owned(), format!("acme,{name},2026-06-01\n")] {
                assert_eq!(decode(text.as_bytes()), text);
                assert_eq!(decode(&WINDOWS_1252.encode(&text).0), text);
            }
        }
    }

    #[test]
    fn another_encoding_is_found_where_the_text_shows_it() {
        let name = "株式会社さくらデータセンター";
        assert_eq!(decode(&SHIFT_JIS.encode(name).0), name);
    }
}
