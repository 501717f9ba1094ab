//! Closed statements as double entries. `docs/reference/postings.md` describes the accounts.

use std::collections::BTreeMap;

use gpuledger_api::fields::{instant, parsed};
use gpuledger_api::v1;
use gpuledger_core::reconcile::{BalanceKind, LineKind};
use gpuledger_core::{Amount, Closed, Invalid, Zone, percent_encoded, quote};

const CONTRACT_PLACEHOLDER: &str = "{contract}";
const NAME_BYTES_MAX: usize = 200;

/// What an account is for. The order is that of an entry's postings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Receivable,
    Prepayments,
    PrepaymentCorrections,
    OpeningBalances,
    DeferredRevenue,
    AccruedSlaCredits,
    Reserved,
    OnDemand,
    Spot,
    Items,
    Shortfall,
    OneOff,
    ExpiredPrepayments,
    DowntimeCredits,
    Concessions,
    FreeCredits,
}

/// Each purpose, with its key and its default name.
const ACCOUNTS: [(Purpose, &str, &str); 16] = [
    (Purpose::Receivable, "receivable", "assets:receivable:{contract}"),
    (Purpose::Prepayments, "prepayments", "assets:prepayments"),
    (Purpose::PrepaymentCorrections, "prepayment_corrections", "assets:prepayment corrections"),
    (Purpose::OpeningBalances, "opening_balances", "equity:opening balances"),
    (Purpose::DeferredRevenue, "deferred_revenue", "liabilities:deferred revenue:{contract}"),
    (Purpose::AccruedSlaCredits, "accrued_sla_credits", "liabilities:accrued sla credits:{contract}"),
    (Purpose::Reserved, "reserved", "revenue:reserved"),
    (Purpose::OnDemand, "on_demand", "revenue:on demand"),
    (Purpose::Spot, "spot", "revenue:spot"),
    (Purpose::Items, "items", "revenue:items"),
    (Purpose::Shortfall, "shortfall", "revenue:shortfall"),
    (Purpose::OneOff, "one_off", "revenue:one-off"),
    (Purpose::ExpiredPrepayments, "expired_prepayments", "revenue:expired prepayments"),
    (Purpose::DowntimeCredits, "downtime_credits", "revenue:credits:downtime"),
    (Purpose::Concessions, "concessions", "revenue:credits:concessions"),
    (Purpose::FreeCredits, "free_credits", "revenue:credits:free"),
];

/// The names of the accounts, by the key of their purpose.
pub struct Chart(BTreeMap<String, String>);

impl Chart {
    /// `given` names take the place of the defaults.
    pub fn new(given: BTreeMap<String, String>) -> Result<Self, Invalid> {
        for (key, name) in &given {
            if ACCOUNTS.iter().all(|(_, known, _)| known != key) {
                let remedy = format!("use one of {}", ACCOUNTS.map(|(_, known, _)| known).join(", "));
                return Err(Invalid::new(format!("no account is for {}", quote(key)), remedy).at("accounts"));
            }
            // In a journal, two spaces end a name, and a sign before it makes another kind of posting.
            let is_plain = name.starts_with(|first: char| first.is_alphanumeric() || first == '{')
                && name.split(' ').all(|word| !word.is_empty() && !word.contains(is_unsafe));
            if name.replace(CONTRACT_PLACEHOLDER, "").contains(['{', '}']) {
                let remedy = format!("use braces only in {CONTRACT_PLACEHOLDER}");
                return Err(Invalid::expected("the name of an account", name, remedy).at("accounts"));
            }
            if !is_plain || name.len() > NAME_BYTES_MAX {
                let remedy = "begin it with a letter or digit, and use single spaces and no semicolon";
                return Err(Invalid::expected("the name of an account", name, remedy).at("accounts"));
            }
        }
        Ok(Self(given))
    }
}

fn is_unsafe(letter: char) -> bool {
    letter.is_control() || letter.is_whitespace() || letter == ';'
}

/// A contract's id as one part of an account's name. No two ids give the same.
fn name_part(id: &str) -> String {
    percent_encoded(id, "-_.@/")
}

/// What a statement's entry needs to know beside the statement.
pub struct Surroundings {
    /// Whether it is the contract's first, so that no earlier entry has brought in its opening balances.
    pub is_first: bool,
    /// How much more is earned under the SLA and undecided than at the contract's statement before.
    pub accrued_sla_growth: Amount,
}

/// Debits by purpose. A credit is negative.
#[derive(Default)]
struct Debits(BTreeMap<Purpose, Amount>);

impl Debits {
    fn post(&mut self, debit: Purpose, credit: Purpose, amount: Amount) {
        *self.0.entry(debit).or_default() += amount;
        *self.0.entry(credit).or_default() += -amount;
    }

    fn of(&self, purpose: Purpose) -> Amount {
        self.0.get(&purpose).copied().unwrap_or_default()
    }
}

fn purpose_of(line_id: &str) -> Result<Option<Purpose>, Invalid> {
    Ok(match parsed("line", line_id.split('/').next().unwrap_or_default())? {
        LineKind::Reservation => Some(Purpose::Reserved),
        LineKind::OnDemand => Some(Purpose::OnDemand),
        LineKind::Spot => Some(Purpose::Spot),
        LineKind::Item => Some(Purpose::Items),
        LineKind::DowntimeCredit | LineKind::DelayCredit => Some(Purpose::DowntimeCredits),
        LineKind::Concession => Some(Purpose::Concessions),
        LineKind::FreeCredit => Some(Purpose::FreeCredits),
        LineKind::MonthlyMinimum | LineKind::TrueUp => Some(Purpose::Shortfall),
        LineKind::Charge => Some(Purpose::OneOff),
        LineKind::Prepayment => Some(Purpose::DeferredRevenue),
        // A correction is posted by the lines that it changes, and the other has no amount.
        LineKind::Correction | LineKind::Undelivered => None,
    })
}

fn debits_of(closed: &Closed, surroundings: &Surroundings) -> Result<Debits, Invalid> {
    let mut debits = Debits::default();
    let corrected = closed.corrections.iter().map(|(_, change)| change);
    for (id, line) in corrected.chain([&closed.issued]).flat_map(|issued| &issued.lines) {
        if let Some(purpose) = purpose_of(id)? {
            debits.post(Purpose::Receivable, purpose, line.amount);
        }
    }

    let mut growth = Amount::ZERO;
    let paid = closed.balances.iter();
    for balance in
        paid.filter(|balance| matches!(balance.kind, BalanceKind::Prepayment | BalanceKind::Wallet))
    {
        let brought_in = if surroundings.is_first { balance.opening } else { Amount::ZERO };
        debits.post(Purpose::OpeningBalances, Purpose::DeferredRevenue, brought_in);
        debits.post(Purpose::Prepayments, Purpose::DeferredRevenue, balance.granted - balance.refunded);
        debits.post(Purpose::DeferredRevenue, Purpose::ExpiredPrepayments, balance.expired);
        growth += balance.closing() - balance.opening + brought_in;
    }
    // A statement does not say whether what is left of a corrected balance was paid, refunded or has expired.
    let unexplained = growth + debits.of(Purpose::DeferredRevenue);
    debits.post(Purpose::PrepaymentCorrections, Purpose::DeferredRevenue, unexplained);

    debits.post(Purpose::DowntimeCredits, Purpose::AccruedSlaCredits, surroundings.accrued_sla_growth);
    Ok(debits)
}

/// The entry of a closed `statement`.
pub fn entry_of(
    statement: v1::Statement,
    surroundings: &Surroundings,
    chart: &Chart,
) -> Result<v1::JournalEntry, Invalid> {
    let zone: Zone = parsed("time_zone", &statement.time_zone)?;
    let last_moment = if statement.start_time == statement.end_time {
        instant("close_time", statement.close_time)?
    } else {
        instant("end_time", statement.end_time)? + -1
    };
    let closed = Closed::try_from(statement)?;
    let Closed { number, period, currency, .. } = closed;
    let debits = debits_of(&closed, surroundings)?;
    if debits.of(Purpose::Receivable) != closed.issued.money.due() {
        return Err(Invalid::new(
            format!("the lines of statement {number} do not add up"),
            "verify the ledger",
        ));
    }

    let contract = name_part(closed.contract.as_str());
    let mut postings = Vec::new();
    for (purpose, key, default) in
        ACCOUNTS.into_iter().filter(|(purpose, ..)| debits.of(*purpose) != Amount::ZERO)
    {
        postings.push(v1::Posting {
            purpose: key.to_owned(),
            account: chart
                .0
                .get(key)
                .map_or(default, String::as_str)
                .replace(CONTRACT_PLACEHOLDER, &contract),
            amount: currency.print(debits.of(purpose)),
        });
    }
    let what = if closed.is_corrections_only { "corrections up to " } else { "" };
    Ok(v1::JournalEntry {
        number,
        contract: closed.contract.to_string(),
        period: period.to_string(),
        date: zone.local(last_moment).date().to_string(),
        description: format!("Statement {number} for {contract}, {what}{period}"),
        currency_code: currency.to_string(),
        postings,
    })
}
