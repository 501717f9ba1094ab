//! Prints exact results into messages. Every format that a person sees starts from these.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::{Contract, FactName};
use gpuledger_core::reconcile::{
    Balance, ClaimStatus, Correction, Finding, Fleet, FleetFigures, Granularity, Interval, Line, LiveBalance,
    Outlook, Statement, UnitCredit, Usage,
};
use gpuledger_core::{Amount, Currency, Issued, IssuedLine, Period, Rules, Zone};

use super::abridge::abridge;
use super::figures::{money, print};
use crate::fields::{paired_enums, stamp, text_of};
use crate::v1;

paired_enums!(Granularity, v1::Granularity, unspecified => Some(Granularity::Day), Hour, Day);

fn names<'a>(names: impl IntoIterator<Item = &'a FactName>) -> Vec<String> {
    names.into_iter().map(ToString::to_string).collect()
}

/// Says that figures were worked out by the current rules, at the ledger's `position`.
pub fn method(position: i64) -> Option<v1::Method> {
    method_under(Rules::CURRENT, position)
}

fn method_under(rules: Rules, position: i64) -> Option<v1::Method> {
    Some(v1::Method { rules_version: rules.to_string(), position })
}

/// Prints `statement` as a draft.
pub fn statement_message(statement: &Statement, position: i64) -> v1::Statement {
    let contract = statement.contract;
    let currency = contract.currency;
    let models = statement.models.iter().map(|(model, figures)| v1::ModelFigures {
        model: model.to_string(),
        hours: Some(figures.hours.printed().into()),
        money: Some(money(&figures.money, currency)),
        utilization: Some(figures.ratios(currency).into()),
        readings: Some(figures.readings.into()),
    });
    let mut lines = Vec::from_iter(statement.lines.iter().map(|line| line_message(line, currency)));
    if statement.rules >= Rules::V3 {
        abridge(&mut lines);
    }
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    v1::Statement {
        contract: contract.id.to_string(),
        customer: contract.customer.clone(),
        period: statement.period.to_string(),
        time_zone: contract.zone.to_string(),
        currency_code: currency.to_string(),
        state: v1::StatementState::Draft.into(),
        start_time: stamp(statement.window.start),
        end_time: stamp(statement.window.end),
        hours: Some(statement.total.hours.printed().into()),
        money: Some(money(&statement.total.money, currency)),
        utilization: Some(statement.total.ratios(currency).into()),
        readings: Some(statement.total.readings.into()),
        models: models.collect(),
        lines,
        balances: statement.balances.iter().map(balance_message).collect(),
        findings: statement.findings.iter().map(Into::into).collect(),
        method: method_under(statement.rules, position),
        corrections: statement
            .corrections
            .iter()
            .map(|correction| correction_message(correction, currency))
            .collect(),
        claim: statement.claim.as_ref().map(|claim| claim_message(claim, currency)),
        corrections_only: statement.is_corrections_only,
        external_id: given(&contract.references.external_id),
        purchase_order: given(&contract.references.purchase_order),
        legal_name: given(&contract.references.legal_name),
        address: given(&contract.references.address),
        provider: statement.provider.and_then(|provider| given(&provider.name)),
        provider_address: statement.provider.and_then(|provider| given(&provider.address)),
        ..v1::Statement::default()
    }
}

pub fn balances_message(contract: &Contract, outlook: &Outlook) -> v1::ContractBalances {
    let live = |LiveBalance { balance, left, runs_out, lapses }: &LiveBalance| v1::LiveBalance {
        kind: balance.kind.to_string(),
        id: balance.id.to_string(),
        unit: balance.unit.to_string(),
        left: balance.unit.print(*left),
        expire_time: stamp(balance.expires),
        run_out_time: runs_out.and_then(stamp),
        lapse_time: lapses.and_then(stamp),
    };
    v1::ContractBalances {
        contract: contract.id.to_string(),
        currency_code: contract.currency.to_string(),
        time_zone: contract.zone.to_string(),
        balances: outlook.balances.iter().map(live).collect(),
        claims: outlook.claims.iter().map(|claim| claim_message(claim, contract.currency)).collect(),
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
        readings: Some(figures.readings.into()),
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
        readings: Some(fleet.total.readings.into()),
        models: models.collect(),
        findings: fleet.findings.iter().map(Into::into).collect(),
        method: method_under(fleet.rules, position),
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

/// Prints `line` with its lists whole.
pub fn line_message(line: &Line, currency: Currency) -> v1::Line {
    v1::Line {
        id: line.id.clone(),
        kind: line.kind.to_string(),
        description: line.description.clone(),
        model: line.model.as_ref().map(ToString::to_string),
        quantity: line.quantity().map(print),
        rate: line.rate.map(|rate| currency.print_rate(rate)),
        amount: currency.print(line.amount),
        clause: line.clause.clone(),
        facts: names(&line.facts),
        incidents: names(line.sla_units.iter().flat_map(|unit| &unit.incidents).collect::<BTreeSet<_>>()),
        sla_units: line.sla_units.iter().map(Into::into).collect(),
        abridged: false,
        site: line.site.as_ref().map(ToString::to_string),
        item: line.item.as_ref().map(|used| used.item.to_string()),
        unit: line.item.as_ref().map(|used| used.unit.clone()),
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
            continued_by: unit.continued_by.iter().cloned().collect(),
        }
    }
}

fn balance_message(balance: &Balance) -> v1::Balance {
    let currency = balance.unit;
    v1::Balance {
        kind: balance.kind.to_string(),
        id: balance.id.to_string(),
        opening: currency.print(balance.opening),
        corrected: currency.print(balance.corrected),
        granted: currency.print(balance.granted),
        used: currency.print(balance.used),
        expired: currency.print(balance.expired),
        closing: currency.print(balance.closing()),
        expire_time: stamp(balance.expires),
        refunded: currency.print(balance.refunded),
        unit: currency.to_string(),
        top_ups: balance.top_ups.iter().map(balance_message).collect(),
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
            audit_id: None,
        }
    }
}

fn correction_message(correction: &Correction, currency: Currency) -> v1::Correction {
    let Issued { hours, money: change, lines } = &correction.change;
    let line = |(id, line): (&String, &IssuedLine)| v1::LineChange {
        id: id.clone(),
        description: line.description.clone(),
        quantity: Currency::GPU_HOURS.print(line.hours),
        unit: line.unit.clone(),
        amount: currency.print(line.amount),
    };
    v1::Correction {
        period: correction.period.to_string(),
        statement_number: correction.number,
        amount: currency.print(correction.amount()),
        hours: Some((*hours).into()),
        money: Some(money(change, currency)),
        lines: lines.iter().map(line).collect(),
        utilization: Some(v1::Utilization {
            effective_after_support: None,
            ..correction.ratios.clone().into()
        }),
        facts: names(&correction.facts),
        since_position: correction.since_position,
        late_samples: correction.has_late_samples,
        findings: correction.findings.iter().map(Into::into).collect(),
    }
}

fn claim_message(claim: &ClaimStatus, currency: Currency) -> v1::ClaimStatus {
    let if_any = |amount: Amount| (amount != Amount::ZERO).then(|| currency.print(amount));
    v1::ClaimStatus {
        period: claim.period.to_string(),
        earned: currency.print(claim.earned),
        claimable: currency.print(claim.claimable),
        lapsed: currency.print(claim.lapsed),
        claimed: currency.print(claim.claimed() + claim.unearned),
        pending: currency.print(claim.pending),
        rejected: currency.print(claim.rejected),
        approved: currency.print(claim.approved),
        deadline_time: stamp(claim.deadline),
        unearned: if_any(claim.unearned),
        untimely: if_any(claim.untimely),
    }
}

impl From<&Interval> for v1::LineInterval {
    fn from(interval: &Interval) -> Self {
        Self {
            role: interval.role.to_string(),
            start_time: stamp(interval.span.start),
            end_time: stamp(interval.span.end),
            model: text_of(interval.model.as_ref()),
            item: interval.item.as_ref().map(ToString::to_string),
            gpu: text_of(interval.gpu.as_ref()),
            node: text_of(interval.node.as_ref()),
            hours: print(&interval.hours),
            facts: names(&interval.facts),
        }
    }
}
