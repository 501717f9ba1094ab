//! Reads a closed statement's printed figures back, for later ones to be compared with.

use gpuledger_core::facts::FactName;
use gpuledger_core::reconcile::{Balance, LineKind, Money, PrintedHours};
use gpuledger_core::{Amount, Closed, Currency, Instant, Invalid, Issued, IssuedLine, Rules};

use crate::fields::{Checked, each, instant, missing, optional_instant, parsed};
use crate::v1;

impl v1::Statement {
    /// The ratios that reveal the provider's costs: the total's, then each model's.
    pub fn cost_ratios(&mut self) -> impl Iterator<Item = &mut Option<v1::Ratio>> {
        let models = self.models.iter_mut().flat_map(|model| &mut model.utilization);
        self.utilization.iter_mut().chain(models).map(|ratios| &mut ratios.effective_after_support)
    }

    pub fn hide_costs(&mut self) {
        self.cost_ratios().for_each(|ratio| *ratio = None);
    }

    /// Blanks the sentences, which any release may reword, and leaves every figure, id and name.
    pub fn drop_prose(&mut self) {
        for line in &mut self.lines {
            line.description.clear();
            line.clause.clear();
        }
        let mut findings = vec![&mut self.findings];
        for correction in &mut self.corrections {
            correction.lines.iter_mut().for_each(|line| line.description.clear());
            findings.push(&mut correction.findings);
        }
        for finding in findings.into_iter().flatten() {
            finding.message.clear();
            finding.remedy.clear();
        }
    }

    /// The text of the note that signs it, which says the gist for those who have nothing else.
    pub fn signed_text(&self, sha256: &str) -> String {
        let Self { contract, period, currency_code, .. } = self;
        let (number, due) = (self.number(), self.money.as_ref().map_or("", |money| &money.due));
        format!(
            "gpuledger statement v1\nnumber {number}\ncontract {contract}\nperiod {period}\ndue {due} {currency_code}\nsha256 {sha256}\n"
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
    let (it, ratios) = (message.unwrap_or_default(), ratios.unwrap_or_default());
    let support_cost = match [ratios.effective, ratios.effective_after_support].map(|ratio| ratio?.numerator)
    {
        [Some(before), Some(after)] => currency.read(&before)? - currency.read(&after)?,
        _ => Amount::ZERO,
    };
    Ok(Money {
        gross: currency.read(&it.gross)?,
        discount: currency.read(&it.discount)?,
        downtime_credits: currency.read(&it.downtime_credits)?,
        concessions: currency.read(&it.concessions)?,
        free_credits: currency.read(&it.free_credits)?,
        shortfall: currency.read(&it.shortfall)?,
        one_off: currency.read(&it.one_off)?,
        prepaid: currency.read(&it.prepaid)?,
        corrections: currency.read(&it.corrections)?,
        undelivered: currency.read(&it.undelivered)?,
        spare_list_value: Amount::ZERO,
        support_cost,
    })
}

fn balance(it: v1::Balance, currency: Currency) -> Checked<Balance> {
    let unit = if it.unit == Currency::GPU_HOURS.to_string() { Currency::GPU_HOURS } else { currency };
    let [opening, corrected, granted, used, expired, refunded] =
        [it.opening, it.corrected, it.granted, it.used, it.expired, it.refunded]
            .map(|amount| unit.read(&amount));
    Ok(Balance {
        kind: parsed("kind", &it.kind)?,
        id: parsed("id", &it.id)?,
        unit,
        expires: optional_instant("expire_time", it.expire_time)?.unwrap_or(Instant::NEVER),
        opening: opening?,
        corrected: corrected?,
        granted: granted?,
        used: used?,
        expired: expired?,
        refunded: refunded?,
    })
}

impl TryFrom<v1::Statement> for Closed {
    type Error = Invalid;

    fn try_from(it: v1::Statement) -> Checked<Self> {
        let currency: Currency = parsed("currency_code", &it.currency_code)?;
        let line = |id: String, description: String, quantity: Option<String>, amount: String| {
            let hours = quantity.map_or(Ok(Amount::ZERO), |hours| Currency::GPU_HOURS.read(&hours))?;
            Ok((id, IssuedLine { description, hours, amount: currency.read(&amount)? }))
        };
        let correction = |it: v1::Correction| {
            let lines =
                it.lines.into_iter().map(|it| line(it.id, it.description, Some(it.quantity), it.amount));
            let change = Issued {
                hours: hours(it.hours)?,
                money: money(it.money, None, currency)?,
                lines: lines.collect::<Checked<_>>()?,
            };
            Ok((parsed("period", &it.period)?, change))
        };
        let model = |it: v1::ModelFigures| {
            Ok((parsed("model", &it.model)?, money(it.money, it.utilization, currency)?))
        };
        let method = it.method.ok_or_else(|| missing("method"))?;
        let own_lines = it.lines.into_iter().filter(|line| line.kind != LineKind::Correction.as_str());
        Ok(Self {
            number: it.number.ok_or_else(|| missing("number"))?,
            contract: parsed("contract", &it.contract)?,
            period: parsed("period", &it.period)?,
            position: method.position,
            rules: Rules::named(&method.rules_version),
            time: instant("close_time", it.close_time)?,
            currency,
            issued: Issued {
                hours: hours(it.hours)?,
                money: money(it.money, it.utilization, currency)?,
                lines: own_lines
                    .map(|it| line(it.id, it.description, it.quantity, it.amount))
                    .collect::<Checked<_>>()?,
            },
            late_facts: it
                .corrections
                .iter()
                .map(|it| it.facts.iter().map(|name| FactName::stored(name)).collect())
                .collect(),
            corrections: each("corrections", it.corrections, correction)?,
            models: each("models", it.models, model)?,
            balances: each("balances", it.balances, |it| balance(it, currency))?,
        })
    }
}
