//! Prints exact results into messages. Every format that a person sees starts from these.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::exact::{self, Exact, PRINTED_DECIMALS};
use gpuledger_core::facts::FactName;
use gpuledger_core::reconcile::{
    Balance, Bound, Finding, Fleet, FleetFigures, FleetHours, Granularity, Hours, Line, Money, RULES_VERSION,
    Ratio, Ratios, Statement, UnitCredit, Usage,
};
use gpuledger_core::{Currency, Period, Zone};

use crate::fields::{paired_enums, stamp};
use crate::v1;

paired_enums!(Granularity, v1::Granularity, unspecified => Some(Granularity::Day), Hour, Day);

fn print(value: &Exact) -> String {
    exact::print(value, PRINTED_DECIMALS)
}

fn names<'a>(names: impl IntoIterator<Item = &'a FactName>) -> Vec<String> {
    names.into_iter().map(ToString::to_string).collect()
}

fn method(position: i64) -> Option<v1::Method> {
    Some(v1::Method { rules_version: RULES_VERSION.to_owned(), position })
}

pub fn statement_message(statement: &Statement, position: i64) -> v1::Statement {
    let (contract, currency) = (statement.contract, statement.contract.currency);
    let models = statement.models.iter().map(|(model, figures)| v1::ModelFigures {
        model: model.to_string(),
        hours: Some((&figures.hours).into()),
        money: Some(money(&figures.money, currency)),
        utilization: Some(figures.ratios(currency).into()),
    });
    v1::Statement {
        contract: contract.id.to_string(),
        customer: contract.customer.clone(),
        period: statement.period.to_string(),
        time_zone: contract.zone.to_string(),
        currency_code: currency.to_string(),
        state: v1::StatementState::Draft.into(),
        start_time: stamp(statement.window.start),
        end_time: stamp(statement.window.end),
        hours: Some((&statement.total.hours).into()),
        money: Some(money(&statement.total.money, currency)),
        utilization: Some(statement.total.ratios(currency).into()),
        models: models.collect(),
        lines: statement.lines.iter().map(|it| line(it, currency)).collect(),
        balances: statement.balances.iter().map(|it| balance(it, currency)).collect(),
        findings: statement.findings.iter().map(Into::into).collect(),
        method: method(position),
    }
}

pub fn fleet_message(
    fleet: &Fleet,
    (first, last): (Period, Period),
    zone: &Zone,
    position: i64,
) -> v1::Fleet {
    let by_currency = |figures: &FleetFigures| -> BTreeMap<String, v1::Money> {
        figures.money.iter().map(|(currency, sums)| (currency.to_string(), money(sums, *currency))).collect()
    };
    let models = fleet.models.iter().map(|(model, figures)| v1::FleetModelFigures {
        model: model.to_string(),
        hours: Some((&figures.hours).into()),
        money: by_currency(figures),
        utilization: Some(figures.ratios(fleet.currency).into()),
    });
    v1::Fleet {
        first_period: first.to_string(),
        last_period: last.to_string(),
        time_zone: zone.to_string(),
        start_time: stamp(fleet.window.start),
        end_time: stamp(fleet.window.end),
        hours: Some((&fleet.total.hours).into()),
        money: by_currency(&fleet.total),
        utilization: Some(fleet.total.ratios(fleet.currency).into()),
        models: models.collect(),
        findings: fleet.findings.iter().map(Into::into).collect(),
        method: method(position),
    }
}

pub fn usage_message(usage: &Usage, is_contract: bool) -> v1::Usage {
    let hours = &usage.hours;
    v1::Usage {
        start_time: stamp(usage.span.start),
        end_time: stamp(usage.span.end),
        available: print(&usage.available),
        reserved: is_contract.then(|| print(&hours.reserved)),
        billable: is_contract.then(|| print(&hours.billable())),
        allocated: print(&hours.allocated),
        active: print(&hours.active),
        idle: print(&hours.idle),
        down: print(&hours.down),
        unobserved: print(&hours.unobserved),
    }
}

impl From<&Hours> for v1::Hours {
    fn from(hours: &Hours) -> Self {
        Self {
            reserved: print(&hours.reserved),
            allocated: print(&hours.allocated),
            reserved_used: print(&hours.reserved_used()),
            reserved_unused: print(&hours.reserved_unused()),
            overage: print(&hours.overage),
            rounding: print(&hours.rounding),
            billable: print(&hours.billable()),
            spare: print(&hours.spare),
            available: print(&hours.available()),
            down: print(&hours.down),
            unobserved: print(&hours.unobserved),
            active: print(&hours.active),
            idle: print(&hours.idle),
        }
    }
}

impl From<&FleetHours> for v1::FleetHours {
    fn from(hours: &FleetHours) -> Self {
        Self {
            installed: print(&hours.installed),
            available: print(&hours.available),
            reserved: print(&hours.reserved),
            allocated: print(&hours.allocated),
            billable: print(&hours.billable),
            active: print(&hours.active),
            idle: print(&hours.idle),
            down: print(&hours.down),
            unobserved: print(&hours.unobserved),
        }
    }
}

fn money(money: &Money, currency: Currency) -> v1::Money {
    v1::Money {
        list: currency.print(money.list()),
        discount: currency.print(money.discount),
        gross: currency.print(money.gross),
        downtime_credits: currency.print(money.downtime_credits),
        concessions: currency.print(money.concessions),
        free_credits: currency.print(money.free_credits),
        net: currency.print(money.net()),
        prepaid: currency.print(money.prepaid),
        corrections: currency.print(money.corrections),
        due: currency.print(money.due()),
    }
}

impl From<Ratio> for v1::Ratio {
    fn from(ratio: Ratio) -> Self {
        let (numerator, denominator) =
            ratio.parts.map(|(above, below)| (above.print(), below.print())).unzip();
        let bound = ratio.bound.map(|bound| if bound == Bound::Lower { "lower" } else { "upper" }.to_owned());
        Self { numerator, denominator, value: ratio.value.as_ref().map(print), bound }
    }
}

impl From<Ratios> for v1::Utilization {
    fn from(ratios: Ratios) -> Self {
        Self {
            reserved: Some(ratios.reserved.into()),
            billable: Some(ratios.billable.into()),
            occupancy: Some(ratios.occupancy.into()),
            technical: Some(ratios.technical.into()),
            active: Some(ratios.active.into()),
            coverage: Some(ratios.coverage.into()),
            effective: Some(ratios.effective.into()),
            effective_after_support: Some(ratios.effective_after_support.into()),
            cost_per_active_hour: Some(ratios.cost_per_active_hour.into()),
        }
    }
}

fn line(line: &Line, currency: Currency) -> v1::Line {
    v1::Line {
        id: line.id.clone(),
        kind: line.kind.to_string(),
        description: line.description.clone(),
        model: line.model.as_ref().map(ToString::to_string),
        quantity: line.hours.as_ref().map(print),
        rate: line.rate.map(|rate| currency.print_rate(rate)),
        amount: currency.print(line.amount),
        clause: line.clause.clone(),
        facts: names(&line.facts),
        incidents: names(line.sla_units.iter().flat_map(|unit| &unit.incidents).collect::<BTreeSet<_>>()),
        sla_units: line.sla_units.iter().map(Into::into).collect(),
    }
}

impl From<&UnitCredit> for v1::SlaUnitCredit {
    fn from(unit: &UnitCredit) -> Self {
        Self {
            unit: unit.unit.clone(),
            down_hours: print(&unit.down_hours),
            counted_hours: print(&unit.counted_hours),
            uptime: unit.uptime().as_ref().map(print),
            tier_below: unit.tier.map(|tier| tier.below.normalize().to_string()),
            tier_credit: unit.tier.map(|tier| tier.credit.normalize().to_string()),
            value: print(&unit.value),
            credit: print(&unit.credit),
            incidents: names(&unit.incidents),
        }
    }
}

fn balance(balance: &Balance, currency: Currency) -> v1::Balance {
    v1::Balance {
        kind: balance.kind.to_string(),
        id: balance.id.to_string(),
        opening: currency.print(balance.opening),
        corrected: currency.print(balance.corrected),
        granted: currency.print(balance.granted),
        used: currency.print(balance.used),
        expired: currency.print(balance.expired),
        closing: currency.print(balance.closing()),
        expire_time: stamp(balance.valid.end),
    }
}

impl From<&Finding> for v1::Finding {
    fn from(finding: &Finding) -> Self {
        Self {
            kind: finding.kind.to_string(),
            blocks_close: finding.kind.blocks_close(),
            message: finding.message.clone(),
            remedy: finding.remedy.to_owned(),
            subjects: finding.subjects.clone(),
            facts: names(&finding.facts),
            hours: finding.hours.as_ref().map(print),
            count: finding.count.cast_signed(),
        }
    }
}
