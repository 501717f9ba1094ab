//! Reads a closed statement's printed figures back, for later ones to be compared with.

use gpuledger_core::facts::FactName;
use gpuledger_core::reconcile::{Balance, LineKind, Money, PrintedHours};
use gpuledger_core::{Amount, Closed, Currency, Instant, Invalid, Issued, IssuedLine, Period, Rules};

use crate::fields::{Checked, each, instant, missing, optional_instant, parsed};
use crate::v1;

impl v1::Statement {
    /// The ratios that reveal the provider's costs: the total's, then each model's.
    pub fn cost_ratios(&mut self) -> impl Iterator<Item = &mut Option<v1::Ratio>> {
        let models = self.models.iter_mut().flat_map(|model| &mut model.utilization);
        self.utilization.iter_mut().chain(models).map(|ratios| &mut ratios.effective_after_support)
    }

    pub fn hide_costs(&mut self) {
        for ratio in self.cost_ratios() {
            *ratio = None;
        }
    }

    /// Whether [`Self::hide_costs`] has made it fit for the customer.
    pub fn is_customers_copy(&self) -> bool {
        self.utilization.as_ref().is_none_or(|ratios| ratios.effective_after_support.is_none())
    }

    /// Blanks the sentences, which any release may reword, and leaves every figure, id and name.
    pub fn drop_prose(&mut self) {
        for line in &mut self.lines {
            line.description.clear();
            line.clause.clear();
        }
        let mut findings = vec![&mut self.findings];
        for correction in &mut self.corrections {
            for line in &mut correction.lines {
                line.description.clear();
            }
            findings.push(&mut correction.findings);
        }
        for finding in findings.into_iter().flatten() {
            finding.message.clear();
            finding.remedy.clear();
        }
    }

    /// The text of the note that signs the statement. It says the gist, for those who have nothing else.
    pub fn signed_text(&self, sha256: &str) -> String {
        let Self { contract, period, currency_code, .. } = self;
        let number = self.number();
        let due = self.money.as_ref().map_or("", |money| &money.due);
        format!(
            "gpuledger statement v1\n\
             number {number}\n\
             contract {contract}\n\
             period {period}\n\
             due {due} {currency_code}\n\
             sha256 {sha256}\n"
        )
    }
}

fn hours(message: Option<v1::Hours>) -> Checked<PrintedHours> {
    let mut hours = PrintedHours::default();
    for (hours, printed) in hours.iter_mut().zip(message.unwrap_or_default().fields()) {
        *hours = Currency::GPU_HOURS.read(printed)?;
    }
    Ok(hours)
}

/// The support cost is not printed, but is what sets the two effective ratios apart.
fn money(message: Option<v1::Money>, ratios: Option<v1::Utilization>, currency: Currency) -> Checked<Money> {
    let message = message.unwrap_or_default();
    let ratios = ratios.unwrap_or_default();
    let numerators = [ratios.effective, ratios.effective_after_support].map(|ratio| ratio?.numerator);
    let support_cost = match numerators {
        [Some(before), Some(after)] => currency.read(&before)? - currency.read(&after)?,
        _ => Amount::ZERO,
    };
    let zero_if_absent =
        |text: &Option<String>| text.as_ref().map_or(Ok(Amount::ZERO), |text| currency.read(text));
    Ok(Money {
        gross: currency.read(&message.gross)?,
        discount: currency.read(&message.discount)?,
        downtime_credits: currency.read(&message.downtime_credits)?,
        concessions: currency.read(&message.concessions)?,
        free_credits: currency.read(&message.free_credits)?,
        shortfall: currency.read(&message.shortfall)?,
        one_off: currency.read(&message.one_off)?,
        prepaid: currency.read(&message.prepaid)?,
        corrections: currency.read(&message.corrections)?,
        undelivered: currency.read(&message.undelivered)?,
        spare_list_value: Amount::ZERO,
        support_cost,
        items: zero_if_absent(&message.items)?,
        items_net: zero_if_absent(&message.items_net)?,
    })
}

fn balance(message: v1::Balance, currency: Currency) -> Checked<Balance> {
    let unit = if message.unit == Currency::GPU_HOURS.to_string() { Currency::GPU_HOURS } else { currency };

    Ok(Balance {
        kind: parsed("kind", &message.kind)?,
        id: parsed("id", &message.id)?,
        unit,
        expires: optional_instant("expire_time", message.expire_time)?.unwrap_or(Instant::NEVER),
        opening: unit.read(&message.opening)?,
        corrected: unit.read(&message.corrected)?,
        granted: unit.read(&message.granted)?,
        used: unit.read(&message.used)?,
        expired: unit.read(&message.expired)?,
        refunded: unit.read(&message.refunded)?,
        top_ups: each("top_ups", message.top_ups, |top_up| balance(top_up, currency))?,
    })
}

fn issued_line(
    description: String,
    (quantity, unit): (Option<&str>, Option<String>),
    amount: &str,
    currency: Currency,
) -> Checked<IssuedLine> {
    let hours = match quantity {
        Some(hours) => Currency::GPU_HOURS.read(hours)?,
        None => Amount::ZERO,
    };
    Ok(IssuedLine { description, hours, unit, amount: currency.read(amount)? })
}

/// Returns the period that is corrected, and the change in its figures.
fn correction(message: v1::Correction, currency: Currency) -> Checked<(Period, Issued)> {
    let line = |line: v1::LineChange| {
        Ok((
            line.id,
            issued_line(line.description, (Some(&line.quantity), line.unit), &line.amount, currency)?,
        ))
    };
    let change = Issued {
        hours: hours(message.hours)?,
        money: money(message.money, None, currency)?,
        lines: message.lines.into_iter().map(line).collect::<Checked<_>>()?,
    };
    Ok((parsed("period", &message.period)?, change))
}

impl TryFrom<v1::Statement> for Closed {
    type Error = Invalid;

    fn try_from(message: v1::Statement) -> Checked<Self> {
        let currency: Currency = parsed("currency_code", &message.currency_code)?;
        let line = |line: v1::Line| {
            Ok((
                line.id,
                issued_line(line.description, (line.quantity.as_deref(), line.unit), &line.amount, currency)?,
            ))
        };
        let late_facts = |correction: &v1::Correction| {
            correction.facts.iter().map(|name| FactName::stored(name)).collect()
        };
        let model = |figures: v1::ModelFigures| {
            Ok((parsed("model", &figures.model)?, money(figures.money, figures.utilization, currency)?))
        };
        let method = message.method.ok_or_else(|| missing("method"))?;
        let own_lines = message.lines.into_iter().filter(|line| line.kind != LineKind::Correction.as_str());
        Ok(Self {
            number: message.number.ok_or_else(|| missing("number"))?,
            contract: parsed("contract", &message.contract)?,
            period: parsed("period", &message.period)?,
            is_corrections_only: message.corrections_only,
            position: method.position,
            rules: Rules::named(&method.rules_version),
            time: instant("close_time", message.close_time)?,
            currency,
            issued: Issued {
                hours: hours(message.hours)?,
                money: money(message.money, message.utilization, currency)?,
                lines: own_lines.map(line).collect::<Checked<_>>()?,
            },
            late_facts: message.corrections.iter().map(late_facts).collect(),
            corrections: each("corrections", message.corrections, |printed| correction(printed, currency))?,
            models: each("models", message.models, model)?,
            balances: each("balances", message.balances, |printed| balance(printed, currency))?,
        })
    }
}
