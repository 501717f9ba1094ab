//! Contracts, list prices and model names, from TOML.

use std::io::Read as _;

use gpuledger_core::exact::parse_decimal;
use gpuledger_core::facts::{
    Amendment, Change, Commitment, Contract, ContractPrice, Fact, FactName, Fee, ModelName, Price, Remedy,
    Reservation, Sla, Tier,
};
use gpuledger_core::{Invalid, Span, Zone};
use rust_decimal::Decimal;

use super::business::BUSINESS;
use super::grants::{GRANTS, Owner};
use super::toml_table::{Fields, Read, Source, as_toml};
use crate::decode::{Text, decode, is_json, unreadable};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics, Item, Keys};
use crate::values::{parse_duration, parse_flag, parse_percent, parse_whole};

const FILE_BYTES_MAX: u64 = 64 << 20;

/// A `[heading]`, or a list under one of the top keys.
pub(crate) fn is_toml(head: &str) -> bool {
    let is_heading = |line: &str| {
        let name = line
            .split('#')
            .next()
            .unwrap_or_default()
            .trim_end()
            .strip_prefix('[')
            .and_then(|it| it.strip_suffix(']'));
        let name = name.unwrap_or_default().trim_matches(['[', ']', ' ']);
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphabetic() || "._".contains(c))
    };
    let is_list = |line: &str| {
        line.split_once('=').is_some_and(|(key, _)| {
            ["contract", "price", "model"]
                .into_iter()
                .chain(GRANTS.map(|it| it.key))
                .chain(BUSINESS.map(|it| it.0))
                .any(|known| known == key.trim())
        })
    };
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.clone().any(|line| line.starts_with("[[") && is_heading(line))
        || lines.next().is_some_and(|line| is_heading(line) || is_list(line))
}

pub(crate) fn read_terms(text: Text, options: &Options, diagnostics: &mut Diagnostics) -> Read<()> {
    let mut bytes = Vec::new();
    if text.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > FILE_BYTES_MAX {
        return Err(Diagnostic::new(0, "a file of contracts may be at most 64 MiB", "split it"));
    }
    let mut text = decode(&bytes);
    let is_json = is_json(&text);
    if is_json {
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
    let mut reader = Reader { diagnostics, keys: Keys::default() };
    for fields in top.tables("price")? {
        let read = reader.emit(&fields, price(&fields, &options.zone).map(Into::into), true);
        reader.record(read);
    }
    for fields in top.tables("model")? {
        let read = reader.emit(&fields, model_name(&fields).map(Into::into), true);
        reader.record(read);
    }
    for fields in top.tables("contract")? {
        let read = reader.contract(&fields);
        reader.record(read);
    }
    for grant in GRANTS {
        for fields in top.tables(grant.key)? {
            let change = fields
                .required("contract")
                .and_then(|id| grant.change(&fields, &Owner { id, zone: &options.zone }));
            let read = reader.emit(&fields, change, false);
            reader.record(read);
        }
    }
    for (key, read) in BUSINESS {
        for fields in top.tables(key)? {
            let fact = read(&fields, &options.zone).map(|it| Fact::Business(Box::new(it)).into());
            let read = reader.emit(&fields, fact, true);
            reader.record(read);
        }
    }
    top.finish()
}

struct Reader<'a, 'r> {
    diagnostics: &'a mut Diagnostics<'r>,
    keys: Keys,
}

impl Reader<'_, '_> {
    fn record(&mut self, read: Read<()>) {
        if let Err(fault) = read {
            self.diagnostics.fail(fault.line, fault.invalid);
        }
    }

    /// Adds what every version may carry. `is_keyed_by_value` is for facts that have no `id`.
    fn emit(&mut self, fields: &Fields, change: Read<Change>, is_keyed_by_value: bool) -> Read<()> {
        let change = Change {
            void: is_void(fields)?,
            revision: fields.optional_with("revision", parse_whole)?.unwrap_or(0),
            reason: fields.text("reason")?,
            reference: fields.text("reference")?,
            ..change?
        };
        fields.finish()?;
        change.check_new().map_err(|invalid| fields.locate(invalid))?;
        if is_keyed_by_value {
            self.keys.claim(&change, fields.line).map_err(|invalid| fields.locate(invalid))?;
        }
        self.diagnostics.tally.read_count += 1;
        self.diagnostics.emit(Item::Change { change: Box::new(change), line: fields.line });
        Ok(())
    }

    fn contract(&mut self, fields: &Fields) -> Read<()> {
        if is_void(fields)? && !fields.has("start") {
            return self.emit(
                fields,
                Ok(Change::withdrawal(FactName::of_contract(&fields.required("id")?))),
                false,
            );
        }
        let contract = contract(fields)?;
        let grants = GRANTS.map(|grant| (grant, fields.tables(grant.key)));
        self.emit(fields, Ok(Fact::Contract(Box::new(contract.clone())).into()), false)?;
        let owner = Owner { id: contract.id.clone(), zone: &contract.zone };
        for (grant, tables) in grants {
            for fields in tables? {
                let change = grant.change(&fields, &owner).and_then(|change| {
                    let checked = change.fact.iter().try_for_each(|fact| fact.check_against(&contract));
                    checked.map(|()| change).map_err(|invalid| fields.locate(invalid))
                });
                let emitted = self.emit(&fields, change, false);
                self.record(emitted);
            }
        }
        Ok(())
    }
}

pub(crate) fn is_void(fields: &Fields) -> Read<bool> {
    Ok(fields.optional_with("void", parse_flag)?.unwrap_or(false))
}

fn price(fields: &Fields, zone: &Zone) -> Read<Fact> {
    Ok(Fact::Price(Price {
        model: fields.required("model")?,
        currency: fields.optional("currency")?.unwrap_or_default(),
        start: fields.instant("start", zone)?,
        rate: fields.required_with("rate", parse_decimal)?,
        kind: fields.optional("kind")?.unwrap_or_default(),
    }))
}

fn model_name(fields: &Fields) -> Read<Fact> {
    Ok(Fact::ModelName(ModelName {
        product_name: fields.required("product_name")?,
        model: fields.required("model")?,
    }))
}

fn contract(fields: &Fields) -> Read<Contract> {
    let zone: Zone = fields.optional("time_zone")?.unwrap_or_default();
    let own_price = |fields: &Fields| {
        let (model, start) = (fields.required("model")?, fields.instant("start", &zone)?);
        let kind = fields.optional("kind")?.unwrap_or_default();
        Ok(ContractPrice { model, start, kind, rate: fields.required_with("rate", parse_decimal)? })
    };
    Ok(Contract {
        id: fields.required("id")?,
        customer: fields.text("customer")?,
        term: Span::open_ended(
            fields.instant("start", &zone)?.ok_or_else(|| fields.missing("start"))?,
            fields.end(&zone)?,
        ),
        currency: fields.optional("currency")?.unwrap_or_default(),
        netting: fields.optional("netting")?.unwrap_or_default(),
        increment: fields.optional_with("increment", parse_duration)?.unwrap_or(0),
        minimum: fields.optional_with("minimum", parse_duration)?.unwrap_or(0),
        support_cost: fields.optional_with("support_cost", parse_decimal)?.unwrap_or_default(),
        accounts: fields
            .list::<gpuledger_core::accounts::Account>("accounts")?
            .into_iter()
            .map(|it| it.0)
            .collect(),
        reservations: fields.each("reservation", |fields| reservation(fields, &zone))?,
        prices: fields.each("price", own_price)?,
        sla: only_sla(fields)?,
        amendments: fields.each("amendment", amendment)?,
        commitments: fields.each("commitment", |fields| commitment(fields, &zone))?,
        billing_day: fields.optional_with("billing_day", parse_whole)?.unwrap_or(1),
        billing_start: fields.optional("billing_start")?,
        delay_credit: fields.optional_with("delay_credit", parse_percent)?.unwrap_or_default(),
        cancellation_notice: fields.optional_with("cancellation_notice", parse_duration)?,
        zone,
    })
}

fn reservation(fields: &Fields, zone: &Zone) -> Read<Reservation> {
    Ok(Reservation {
        id: fields.optional("id")?,
        model: fields.required("model")?,
        gpu_count: fields.required_with("gpus", parse_whole)?,
        fee: match fields.one_of(["rate", "monthly_fee"], parse_decimal)? {
            ("rate", rate) => Fee::PerGpuHour(rate),
            (_, fee) => Fee::PerPeriod(fee),
        },
        start: fields.instant("start", zone)?,
        end: fields.end(zone)?,
    })
}

fn sla(fields: &Fields) -> Read<Sla> {
    let tier = |tier: &Fields| {
        Ok(Tier {
            below: tier.required_with("below", parse_percent)?,
            credit: tier.required_with("credit", parse_percent)?,
        })
    };
    let remedy = Remedy::new(fields.each("tiers", tier)?, fields.optional_with("multiplier", parse_decimal)?);
    Ok(Sla {
        unit: fields.required("unit")?,
        minimum_outage: fields.optional_with("minimum_outage", parse_duration)?.unwrap_or(0),
        tolerated_node_count: fields.optional_with("tolerated_nodes", parse_whole)?.unwrap_or(0),
        excused: fields.optional("excused")?.unwrap_or_default(),
        cap: fields.optional_with("cap", parse_percent)?.unwrap_or(Decimal::ONE_HUNDRED),
        claim_window: fields.optional_with("claim_window", parse_duration)?,
        unobserved: fields.optional("unobserved")?.unwrap_or_default(),
        remedy: fields.finish().and(remedy.map_err(|invalid| fields.locate(invalid)))?,
    })
}

fn only_sla(fields: &Fields) -> Read<Option<Sla>> {
    let mut slas = fields.each("sla", sla)?;
    if slas.len() > 1 {
        let remedy = "keep one; a later one goes in a [[contract.amendment]]";
        return Err(fields.fault("sla", Invalid::new("a contract has one SLA at a time", remedy)));
    }
    Ok(slas.pop())
}

fn amendment(fields: &Fields) -> Read<Amendment> {
    Ok(Amendment {
        period: fields.required("period")?,
        netting: fields.optional("netting")?,
        increment: fields.optional_with("increment", parse_duration)?,
        minimum: fields.optional_with("minimum", parse_duration)?,
        sla: match (only_sla(fields)?, fields.optional_with("remove_sla", parse_flag)?.unwrap_or(false)) {
            (Some(_), true) => {
                return Err(fields.fault("remove_sla", Invalid::new("there is a new SLA too", "keep one")));
            }
            (sla, removes) => (sla.is_some() || removes).then_some(sla),
        },
    })
}

fn commitment(fields: &Fields, zone: &Zone) -> Read<Commitment> {
    Ok(Commitment {
        id: fields.required("id")?,
        amount: fields.optional_with("amount", parse_decimal)?,
        monthly_minimum: fields.optional_with("monthly_minimum", parse_decimal)?,
        start: fields.instant("start", zone)?,
        end: fields.end(zone)?,
        opening: fields.optional_with("opening", parse_decimal)?,
    })
}
