//! The tables that a statement and the fleet view share.

use gpuledger_api::v1;
use rust_decimal::Decimal;

use crate::page::{Row, RowStyle, Surface, brief, grouped, grouped_if_any, is_zero, local_time};

/// One row of a table of figures that are all in a `T`.
pub(crate) struct Figure<T> {
    /// How the figure counts towards the figure above or below it, such as `+`. May be empty.
    sign: &'static str,
    pub(crate) name: &'static str,
    style: RowStyle,
    /// Whether each model has a share of it. If not, only the contract as a whole has it.
    pub(crate) is_by_model: bool,
    pub(crate) value: fn(&T) -> &str,
}

impl<T> Figure<T> {
    pub(crate) const fn plain(name: &'static str, value: fn(&T) -> &str) -> Self {
        Self { sign: "", name, style: RowStyle::Plain, is_by_model: true, value }
    }

    pub(crate) const fn total(name: &'static str, value: fn(&T) -> &str) -> Self {
        Self { style: RowStyle::Total, ..Self::plain(name, value) }
    }

    /// A detail is left out of a table in which it is zero throughout.
    pub(crate) const fn detail(sign: &'static str, name: &'static str, value: fn(&T) -> &str) -> Self {
        Self { sign, style: RowStyle::Detail, ..Self::plain(name, value) }
    }

    const fn of_whole_contract(self) -> Self {
        Self { is_by_model: false, ..self }
    }

    fn label(&self) -> String {
        if self.sign.is_empty() { self.name.to_owned() } else { format!("{} {}", self.sign, self.name) }
    }
}

/// One row for each of `figures`, and one column for each of `columns`, of which the first is the total.
pub(crate) fn table<T>(page: &mut impl Surface, title: &str, columns: &[(&str, &T)], figures: &[Figure<T>]) {
    let is_shown = |figure: &&Figure<T>| {
        figure.style != RowStyle::Detail || columns.iter().any(|(_, values)| !is_zero((figure.value)(values)))
    };
    let row = |figure: &Figure<T>| {
        let column_count = if figure.is_by_model { columns.len() } else { 1 };
        let values = columns.iter().take(column_count).map(|(_, values)| grouped((figure.value)(values)));
        Row::from_iter([figure.label()].into_iter().chain(values)).styled(figure.style)
    };
    let header = [title].into_iter().chain(columns.iter().map(|(name, _)| *name)).collect();
    page.table("lr", header, figures.iter().filter(is_shown).map(row));
}

/// The columns of a table of figures: the total, and beside it the models if there are several.
/// The total of a single model is headed with that model's name.
pub(super) fn columns<'a, T>(
    total: Option<&'a T>,
    models: impl Iterator<Item = (&'a str, Option<&'a T>)>,
) -> Vec<(&'a str, &'a T)> {
    let mut columns: Vec<(&str, &T)> = models.filter_map(|(model, values)| Some((model, values?))).collect();
    let mut total_name = "Total";
    if let [(only_model, _)] = columns[..] {
        total_name = only_model;
        columns.clear();
    }
    if let Some(total) = total {
        columns.insert(0, (total_name, total));
    }
    columns
}

pub(crate) const HOURS: &[Figure<v1::Hours>] = &[
    Figure::plain("Reserved", |hours| &hours.reserved),
    Figure::detail("+", "overage and on demand", |hours| &hours.overage),
    Figure::detail("+", "rounding", |hours| &hours.rounding),
    Figure::total("Billable", |hours| &hours.billable),
    Figure::detail("=", "active", |hours| &hours.active),
    Figure::detail("+", "idle", |hours| &hours.idle),
    Figure::detail("+", "down", |hours| &hours.down),
    Figure::detail("+", "unobserved", |hours| &hours.unobserved),
    Figure::detail("+", "reserved and unused", |hours| &hours.reserved_unused),
    Figure::detail("+", "rounding", |hours| &hours.rounding),
    Figure::plain("Allocated", |hours| &hours.allocated),
    Figure::detail("", "of which spot", |hours| &hours.spot),
    Figure::detail("", "spare, not billed", |hours| &hours.spare),
    Figure::detail("", "undelivered, not billed", |hours| &hours.undelivered),
];

/// [`HOURS`], for a statement with no reservation.
pub(super) const HOURS_ON_DEMAND: &[Figure<v1::Hours>] = &[
    Figure::total("Billable", |hours| &hours.billable),
    Figure::detail("=", "active", |hours| &hours.active),
    Figure::detail("+", "idle", |hours| &hours.idle),
    Figure::detail("+", "down", |hours| &hours.down),
    Figure::detail("+", "unobserved", |hours| &hours.unobserved),
    Figure::detail("+", "rounding", |hours| &hours.rounding),
    Figure::plain("Allocated", |hours| &hours.allocated),
    Figure::detail("", "of which spot", |hours| &hours.spot),
    Figure::detail("", "spare, not billed", |hours| &hours.spare),
];

pub(crate) const MONEY: &[Figure<v1::Money>] = &[
    Figure::plain("List", |money| &money.list),
    Figure::detail("-", "discount", |money| &money.discount),
    Figure::total("Gross", |money| &money.gross),
    Figure::<v1::Money>::detail("", "of which not for GPUs", |money| money.items()).of_whole_contract(),
    Figure::detail("-", "downtime credits", |money| &money.downtime_credits),
    Figure::detail("-", "concessions", |money| &money.concessions),
    Figure::detail("-", "free credits", |money| &money.free_credits),
    Figure::<v1::Money>::detail("+", "shortfall", |money| &money.shortfall).of_whole_contract(),
    Figure::<v1::Money>::detail("+", "one-off charges", |money| &money.one_off).of_whole_contract(),
    Figure::total("Net", |money| &money.net),
    Figure::<v1::Money>::detail("-", "prepaid", |money| &money.prepaid).of_whole_contract(),
    Figure::<v1::Money>::detail("+", "corrections", |money| &money.corrections).of_whole_contract(),
    Figure::<v1::Money>::total("Due", |money| &money.due).of_whole_contract(),
];

/// Prints a ratio, which has six decimals, as a percentage with four.
pub(crate) fn percent(ratio: &str) -> String {
    let shifted = ratio.parse::<Decimal>().ok().and_then(|ratio| ratio.checked_mul(Decimal::ONE_HUNDRED));
    shifted.map_or_else(|| ratio.to_owned(), |percent| format!("{percent:.4}%"))
}

/// Whether `ratios` reveal the provider's support cost, which a customer's copy leaves out.
pub(crate) fn shows_costs(ratios: &v1::Utilization) -> bool {
    ratios.effective_after_support.is_some() && ratios.effective_after_support != ratios.effective
}

pub(crate) fn ratio_row(
    name: &str,
    meaning: &str,
    ratio: Option<&v1::Ratio>,
    print: fn(&str) -> String,
) -> Row {
    let ratio = ratio.cloned().unwrap_or_default();
    let bound = match ratio.bound.as_deref() {
        Some("lower") => "at least ",
        Some(_) => "at most ",
        None => "",
    };
    let value = ratio.value.map_or("no value".to_owned(), |value| format!("{bound}{}", print(&value)));
    let numerator = grouped_if_any(ratio.numerator.as_ref());
    let denominator = grouped_if_any(ratio.denominator.as_ref());
    Row::from_iter([name, &value, &numerator, &denominator, meaning])
}

pub(super) fn ratios(page: &mut impl Surface, ratios: Option<&v1::Utilization>, has_reservations: bool) {
    let Some(ratios) = ratios else { return };
    let mut shares = vec![
        ("Reserved", "reserved / available", &ratios.reserved),
        ("Billable", "billable / available", &ratios.billable),
        ("Occupancy", "allocated / available", &ratios.occupancy),
        ("Technical", "active / observed", &ratios.technical),
        ("Active", "active / billable", &ratios.active),
        ("Coverage", "observed / observable", &ratios.coverage),
        ("Effective", "net / available at list", &ratios.effective),
    ];
    if !has_reservations {
        shares.remove(0);
    }
    if shows_costs(ratios) {
        shares.push((
            "Effective after support",
            "the same, less support cost",
            &ratios.effective_after_support,
        ));
    }
    let rows =
        shares.into_iter().map(|(name, meaning, ratio)| ratio_row(name, meaning, ratio.as_ref(), percent));
    let cost =
        ratio_row("Cost per active hour", "net / active", ratios.cost_per_active_hour.as_ref(), grouped);
    let header = Row::from_iter(["Utilization", "Value", "Numerator", "Denominator", "Meaning"]);
    page.table("lrrrl", header, rows.chain([cost]));
}

pub(super) fn readings(page: &mut impl Surface, readings: Option<&v1::Readings>) {
    let Some(readings) = readings else { return };
    let figures = [
        ("SM active, GPU-hours", &readings.sm_active_hours, readings.sm_observed_hours.as_str()),
        ("Tensor active, GPU-hours", &readings.tensor_active_hours, &readings.tensor_observed_hours),
        ("Energy, kWh", &readings.energy_kwh, &readings.energy_observed_hours),
        ("Memory in use, mean MiB", &readings.memory_mean_mib, ""),
        ("Memory in use, peak MiB", &readings.memory_peak_mib, ""),
    ];
    let row = |(label, value, observed): (&str, &Option<String>, &str)| {
        Some(Row::from_iter([label, &grouped(value.as_ref()?), &grouped(observed)]))
    };
    let rows: Vec<Row> = figures.into_iter().filter_map(row).collect();
    if !rows.is_empty() {
        page.table("lr", Row::from_iter(["Readings", "Value", "Of GPU-hours"]), rows);
    }
}

pub(crate) fn claims(page: &mut impl Surface, claims: &[v1::ClaimStatus], zone: &str) {
    let row = |claim: &v1::ClaimStatus| {
        let amounts = [
            &claim.earned,
            &claim.claimable,
            &claim.lapsed,
            &claim.claimed,
            &claim.pending,
            &claim.rejected,
            &claim.approved,
        ];
        let row: Row =
            [claim.period.clone()].into_iter().chain(amounts.map(|amount| grouped(amount))).collect();
        let mut notes =
            vec![format!("A claim must be made before {}.", local_time(claim.deadline_time, zone))];
        if let Some(unearned) = &claim.unearned {
            notes.push(format!(
                "{} of the claim is beyond what was earned, and is not paid.",
                grouped(unearned)
            ));
        }
        if let Some(untimely) = &claim.untimely {
            notes.push(format!(
                "A claim of {} was not made in that time, and is not paid.",
                grouped(untimely)
            ));
        }
        Row { notes, ..row }
    };
    if !claims.is_empty() {
        let header =
            ["SLA claim", "Earned", "Claimable", "Lapsed", "Claimed", "Pending", "Rejected", "Approved"];
        page.table("lr", Row::from_iter(header), claims.iter().map(row));
    }
}

/// `blocking` is the label of the findings that block a close.
pub(crate) fn findings(page: &mut impl Surface, findings: &[v1::Finding], blocking: &str) {
    for finding in findings {
        let label = if finding.blocks_close { blocking } else { "Finding" };
        let hours = finding
            .hours
            .as_ref()
            .map(|hours| format!(" ({} GPU-hours)", grouped(hours)))
            .unwrap_or_default();
        page.gap();
        page.paragraph(0, &format!("{label}, {}{hours}", finding.kind));
        page.paragraph(4, &format!("{} {}", finding.message, finding.remedy));
    }
}

/// Like [`findings`], for those of `statement`. A customer is told what was found, and not how to mend it.
pub(crate) fn own_findings(
    page: &mut impl Surface,
    statement: &v1::Statement,
    found: &[v1::Finding],
    blocking: &str,
) {
    if !statement.is_customers_copy() {
        return findings(page, found, blocking);
    }
    for finding in found {
        let hours = finding.hours.as_ref().map(|hours| format!(" That is {} GPU-hours.", brief(hours)));
        page.gap();
        let message = match finding.kind.as_str() {
            "oversubscribed_gpu" => "The provider's records have some of these GPUs in use twice at once.",
            _ => &finding.message,
        };
        page.paragraph(0, &format!("Note: {message}{}", hours.unwrap_or_default()));
    }
}

pub(crate) fn method(page: &mut impl Surface, method: Option<&v1::Method>) {
    if let Some(v1::Method { rules_version, position }) = method {
        page.gap();
        page.paragraph(
            0,
            &format!("Worked out by version {rules_version} of the rules, at ledger position {position}."),
        );
    }
}

/// A notice for each range of statement numbers that was lost in a restore.
pub(crate) fn replacements(statement: &v1::Statement) -> impl Iterator<Item = String> {
    statement.may_replace.iter().map(|v1::LostNumbers { first_number, last_number }| {
        format!(
            "The ledger was restored from a backup. If one of the statements {first_number} to \
             {last_number} was for this contract and period, this replaces it."
        )
    })
}
