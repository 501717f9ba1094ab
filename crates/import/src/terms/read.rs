//! Recognises a file of terms, and emits a change for each of its tables.

use std::io::Read as _;

use gpuledger_core::Zone;
use gpuledger_core::facts::{Change, Fact, FactName};

use super::business::BUSINESS;
use super::contracts::{contract, model_name, provider};
use super::grants::{GRANTS, Owner};
use super::json::as_toml;
use super::prices::list_price;
use super::toml_table::{Fields, Read, Source};
use crate::decode::{Text, decode, is_json, unreadable};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics, Item, Keys};
use crate::values::parse_whole;

const FILE_BYTES_MAX: u64 = 64 << 20;

/// The keys that a file of terms may have at its top level.
pub(crate) fn top_level_keys() -> impl Iterator<Item = &'static str> {
    ["contract", "price", "model", "provider"]
        .into_iter()
        .chain(GRANTS.map(|grant| grant.key))
        .chain(BUSINESS.map(|(key, _)| key))
}

/// Whether `head` has a `[[heading]]`, or begins with a `[heading]` or one of the top-level keys.
pub(crate) fn is_toml(head: &str) -> bool {
    let sets_top_level_key = |line: &str| {
        line.split_once('=').is_some_and(|(key, _)| top_level_keys().any(|known| known == key.trim()))
    };
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.clone().any(|line| line.starts_with("[[") && is_heading(line))
        || lines.next().is_some_and(|line| is_heading(line) || sets_top_level_key(line))
}

fn is_heading(line: &str) -> bool {
    let before_comment = line.split('#').next().unwrap_or_default().trim_end();
    let inside = before_comment.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let name = inside.unwrap_or_default().trim_matches(['[', ']', ' ']);
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphabetic() || "._".contains(c))
}

pub(crate) fn read_terms(text: Text, options: &Options, diagnostics: &mut Diagnostics) -> Read<()> {
    let mut bytes = Vec::new();
    let length = text.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if length as u64 > FILE_BYTES_MAX {
        return Err(Diagnostic::new(0, "a file of contracts may be at most 64 MiB", "split it"));
    }
    let mut text = decode(&bytes);
    let is_json = is_json(&text);
    if is_json {
        // An inline table is not a document by itself, so it is put under a key.
        text = format!("top={}", as_toml(&text)).into();
    }

    let source = Source::new(&text, options.date_order);
    let document = toml_edit::Document::parse(text.as_ref()).map_err(|error| {
        let remedy = "correct the TOML; text and lengths such as \"15m\" go in straight quotes";
        Diagnostic::new(source.line(error.span()).unwrap_or(0), error.message().replace('\n', ", "), remedy)
    })?;
    let inner = document.get("top").filter(|_| is_json).and_then(toml_edit::Item::as_table_like);
    let top = Fields::new(&source, inner.unwrap_or(document.as_table()), 1);

    diagnostics.tally.unit = "item";
    Reader { diagnostics, keys: Keys::default() }.read_top_level(&top, &options.zone)
}

/// What to do when a file has two different entries with one key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    /// Each is emitted, as a version of the same fact.
    Allowed,
    Refused,
}

struct Reader<'a, 'r> {
    diagnostics: &'a mut Diagnostics<'r>,
    keys: Keys,
}

impl Reader<'_, '_> {
    fn read_top_level(&mut self, top: &Fields, zone: &Zone) -> Read<()> {
        for fields in top.tables("price")? {
            self.emit_or_report(&fields, list_price(&fields, zone).map(Change::from), Repeats::Refused);
        }
        for fields in top.tables("model")? {
            self.emit_or_report(&fields, model_name(&fields).map(Change::from), Repeats::Refused);
        }
        for fields in top.tables("provider")? {
            self.emit_or_report(&fields, provider(&fields).map(Change::from), Repeats::Refused);
        }
        for fields in top.tables("contract")? {
            if let Err(diagnostic) = self.contract(&fields) {
                self.diagnostics.fail(diagnostic.line, diagnostic.invalid);
            }
        }
        for grant in GRANTS {
            for fields in top.tables(grant.key)? {
                let change =
                    fields.required("contract").and_then(|id| grant.change(&fields, &Owner { id, zone }));
                self.emit_or_report(&fields, change, Repeats::Allowed);
            }
        }
        for (key, read) in BUSINESS {
            for fields in top.tables(key)? {
                let change = read(&fields, zone).map(|business| Fact::Business(Box::new(business)).into());
                self.emit_or_report(&fields, change, Repeats::Refused);
            }
        }
        top.finish()
    }

    /// Reports a problem without returning it, so that the next table is still read.
    fn emit_or_report(&mut self, fields: &Fields, change: Read<Change>, repeats: Repeats) {
        if let Err(diagnostic) = self.emit(fields, change, repeats) {
            self.diagnostics.fail(diagnostic.line, diagnostic.invalid);
        }
    }

    /// Adds the keys that every version may carry, checks the change and emits it. A problem in those keys is
    /// reported before one in `change`.
    fn emit(&mut self, fields: &Fields, change: Read<Change>, repeats: Repeats) -> Read<()> {
        let change = Change {
            void: fields.is_void()?,
            revision: fields.optional_with("revision", parse_whole)?.unwrap_or(0),
            reason: fields.text("reason")?,
            reference: fields.text("reference")?,
            ..change?
        };
        fields.finish()?;
        change.check_new().map_err(|invalid| fields.locate(invalid))?;
        if repeats == Repeats::Refused {
            self.keys.claim(&change, fields.line).map_err(|invalid| fields.locate(invalid))?;
        }
        self.diagnostics.tally.read_count += 1;
        self.diagnostics.emit(Item::Change { change: Box::new(change), line: fields.line });
        Ok(())
    }

    /// Emits a contract or its withdrawal, and then the grants under it.
    fn contract(&mut self, fields: &Fields) -> Read<()> {
        if fields.is_void()? && !fields.has("start") {
            let withdrawal = Change::withdrawal(FactName::of_contract(&fields.required("id")?));
            return self.emit(fields, Ok(withdrawal), Repeats::Allowed);
        }

        let contract = contract(fields)?;
        // The grants' keys are asked for first, or `emit` would refuse them as unknown.
        let grants = GRANTS.map(|grant| (grant, fields.tables(grant.key)));
        self.emit(fields, Ok(Fact::Contract(Box::new(contract.clone())).into()), Repeats::Allowed)?;

        let owner = Owner { id: contract.id.clone(), zone: &contract.zone };
        for (grant, tables) in grants {
            for fields in tables? {
                let change = grant.change(&fields, &owner).and_then(|change| {
                    if let Some(fact) = &change.fact {
                        fact.check_against(&contract).map_err(|invalid| fields.locate(invalid))?;
                    }
                    Ok(change)
                });
                self.emit_or_report(&fields, change, Repeats::Allowed);
            }
        }
        Ok(())
    }
}
