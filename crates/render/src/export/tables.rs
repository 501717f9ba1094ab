//! Statements as rows of text and numbers, for CSV and spreadsheets.

use gpuledger_api::v1;

use super::Outcome;
use crate::page::{local_time, plain};
use crate::sheet::defined;
use crate::text::{Figure, HOURS, MONEY};

#[derive(Clone)]
pub(crate) enum Cell {
    Text(String),
    /// A decimal, or empty.
    Number(String),
}

pub(crate) fn text(value: impl AsRef<str>) -> Cell {
    Cell::Text(plain(value.as_ref()))
}

pub(crate) fn number(value: impl ToString) -> Cell {
    Cell::Number(value.to_string())
}

pub(crate) struct Grid {
    pub(crate) header: Vec<String>,
    pub(crate) rows: Vec<Vec<Cell>>,
}

impl Grid {
    /// Each row begins by saying whose statement it is from.
    fn new(
        documents: &[v1::StatementDocument],
        header: &str,
        rows: impl Fn(&v1::StatementDocument, &v1::Statement) -> Vec<Vec<Cell>>,
    ) -> Self {
        let mut all = Vec::new();
        for (document, it) in
            documents.iter().filter_map(|document| Some((document, document.statement.as_ref()?)))
        {
            let serial = number(it.number.map(|number| number.to_string()).unwrap_or_default());
            let lead = [
                text(&it.contract),
                text(&it.period),
                text(if it.number.is_some() { "closed" } else { "DRAFT" }),
                serial,
            ];
            all.extend(rows(document, it).into_iter().map(|row| lead.iter().cloned().chain(row).collect()));
        }
        Self {
            header: format!("contract period state number {header}").split(' ').map(str::to_owned).collect(),
            rows: all,
        }
    }

    pub(super) fn to_csv(&self) -> Outcome<Vec<u8>> {
        let mut file = csv::Writer::from_writer(Vec::new());
        file.write_record(&self.header)?;
        for row in &self.rows {
            file.write_record(row.iter().map(|cell| match cell {
                // A spreadsheet would run it as a formula.
                Cell::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
                Cell::Text(text) | Cell::Number(text) => text.clone(),
            }))?;
        }
        Ok(file.into_inner().map_err(|error| error.into_error())?)
    }
}

/// The amounts of a statement's rows add up to what is due.
pub(super) fn lines(documents: &[v1::StatementDocument]) -> Grid {
    Grid::new(
        documents,
        "line_id kind description model gpu_hours rate amount currency customer clause",
        |_, statement| {
            let row = |it: &v1::Line| {
                let names = [&it.id, &it.kind, &it.description, it.model()].map(text);
                let rest = [&statement.currency_code, &statement.customer, &it.clause].map(text);
                [&names[..], &[it.quantity(), it.rate(), &it.amount].map(number), &rest].concat()
            };
            statement.lines.iter().map(row).collect()
        },
    )
}

/// One row for each figure, in total and then by model.
fn figures<T>(
    documents: &[v1::StatementDocument],
    figures: &[Figure<T>],
    total: fn(&v1::Statement) -> &Option<T>,
    part: fn(&v1::ModelFigures) -> &Option<T>,
) -> Grid {
    // Rounding stands twice in the table of hours, and is wanted once here.
    let is_first =
        |index: &usize| figures[..*index].iter().all(|earlier| earlier.name != figures[*index].name);
    let distinct: Vec<&Figure<T>> =
        (0..figures.len()).filter(is_first).map(|index| &figures[index]).collect();
    Grid::new(documents, "model figure value", |_, statement| {
        let models = statement
            .models
            .iter()
            .filter(|_| statement.models.len() > 1)
            .map(|it| (it.model.as_str(), part(it)));
        let mut rows = Vec::new();
        for (model, values) in [("all", total(statement))].into_iter().chain(models) {
            let Some(values) = values else { continue };
            for figure in distinct.iter().filter(|figure| model == "all" || figure.is_by_model) {
                rows.push(vec![
                    text(model),
                    text(figure.name.to_lowercase()),
                    number((figure.value)(values)),
                ]);
            }
        }
        rows
    })
}

pub(super) fn workbook(all: &[v1::StatementDocument]) -> Vec<(&'static str, Grid)> {
    let join = |texts: &[&str], numbers: &[&str]| -> Vec<Cell> {
        texts.iter().map(text).chain(numbers.iter().map(number)).collect()
    };
    let summary = Grid::new(
        all,
        "provider customer time_zone currency due net reserved billable active",
        |document, it| {
            let (money, hours) = (it.money.clone().unwrap_or_default(), it.hours.clone().unwrap_or_default());
            vec![join(
                &[&document.provider, &it.customer, &it.time_zone, &it.currency_code],
                &[&money.due, &money.net, &hours.reserved, &hours.billable, &hours.active],
            )]
        },
    );
    let days = Grid::new(
        all,
        "day reserved billable allocated active idle down unobserved",
        |document, statement| {
            let row = |it: &v1::Usage| {
                let start = local_time(it.start_time, &statement.time_zone);
                join(
                    &[start.get(..10).unwrap_or_default()],
                    &[
                        it.reserved(),
                        it.billable(),
                        &it.allocated,
                        &it.active,
                        &it.idle,
                        &it.down,
                        &it.unobserved,
                    ],
                )
            };
            document.days.iter().map(row).collect()
        },
    );
    let outages = Grid::new(all, "incident cause start end places gpus gpu_hours", |document, statement| {
        let row = |it: &v1::Outage| {
            let [start, end] =
                [it.start_time, it.end_time].map(|time| local_time(time, &statement.time_zone));
            join(
                &[&it.incident, &it.cause, &start, &end, &it.places.join(", ")],
                &[&it.gpu_count.to_string(), &it.hours],
            )
        };
        document.outages.iter().map(row).collect()
    });
    let credits =
        Grid::new(all, "unit incidents down_hours counted_hours uptime value earned", |_, statement| {
            let row = |it: &v1::SlaUnitCredit| {
                join(
                    &[&it.unit, &it.incidents.join(", ")],
                    &[&it.down_hours, &it.counted_hours, it.uptime(), &it.value, &it.credit],
                )
            };
            statement.lines.iter().flat_map(|line| &line.sla_units).map(row).collect()
        });
    let balances = Grid::new(
        all,
        "kind id unit opening corrected granted used expired refunded closing",
        |_, statement| {
            let row = |it: &v1::Balance| {
                join(
                    &[&it.kind, &it.id, &it.unit],
                    &[
                        &it.opening,
                        &it.corrected,
                        &it.granted,
                        &it.used,
                        &it.expired,
                        &it.refunded,
                        &it.closing,
                    ],
                )
            };
            statement.balances.iter().map(row).collect()
        },
    );
    let corrections =
        Grid::new(all, "corrected_period line_id description gpu_hours amount", |_, statement| {
            let changes = statement
                .corrections
                .iter()
                .flat_map(|it| it.lines.iter().map(move |line| (&it.period, line)));
            changes
                .map(|(period, it)| join(&[period, &it.id, &it.description], &[&it.quantity, &it.amount]))
                .collect()
        });
    let ratios =
        Grid::new(all, "ratio definition bound value numerator denominator coverage", |_, statement| {
            let ratios = statement.utilization.clone().unwrap_or_default();
            let coverage = ratios.coverage.as_ref().map_or("", |it| it.value());
            let row = |(name, is_sampled, meaning, ratio): (_, bool, _, Option<&v1::Ratio>)| {
                let it = ratio.cloned().unwrap_or_default();
                join(
                    &[name, meaning, it.bound()],
                    &[it.value(), it.numerator(), it.denominator(), if is_sampled { coverage } else { "" }],
                )
            };
            defined(&ratios).into_iter().map(row).collect()
        });
    vec![
        ("Summary", summary),
        ("Lines", lines(all)),
        ("Hours", figures(all, HOURS, |it| &it.hours, |it| &it.hours)),
        ("Money", figures(all, MONEY, |it| &it.money, |it| &it.money)),
        ("Days", days),
        ("Outages", outages),
        ("SLA", credits),
        ("Balances", balances),
        ("Corrections", corrections),
        ("Ratios", ratios),
    ]
}
