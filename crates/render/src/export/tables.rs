//! Statements as rows of text and numbers, for CSV and spreadsheets.

use gpuledger_api::v1;

use super::Outcome;
use super::rows::{hours_or_units, label_column, lines_by_part};
use crate::page::{local_time, plain};
use crate::sheet::{DefinedRatio, defined_ratios};
use crate::text::incidents::verdict_in_words;
use crate::text::{Figure, HOURS, MONEY, heading};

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

/// A row that has `texts` and then `numbers`.
fn texts_and_numbers(texts: &[&str], numbers: &[&str]) -> Vec<Cell> {
    texts.iter().map(text).chain(numbers.iter().map(number)).collect()
}

/// A table for a CSV file or a worksheet.
pub(crate) struct Grid {
    pub(crate) header: Vec<String>,
    pub(crate) rows: Vec<Vec<Cell>>,
}

impl Grid {
    /// Makes a grid of the `rows` of every statement, each led by cells that say which statement it is from.
    /// `header` has the titles of the other columns, separated by spaces.
    fn new(
        documents: &[v1::StatementDocument],
        header: &str,
        rows: impl Fn(&v1::StatementDocument, &v1::Statement) -> Vec<Vec<Cell>>,
    ) -> Self {
        let mut all = Vec::new();
        for document in documents {
            let Some(statement) = &document.statement else { continue };
            let state = heading::mark(statement).unwrap_or("closed");
            let serial = statement.number.map(|number| number.to_string()).unwrap_or_default();
            let lead = [text(&statement.contract), text(&statement.period), text(state), number(serial)];
            for row in rows(document, statement) {
                all.push(lead.iter().cloned().chain(row).collect());
            }
        }
        let header = format!("contract period state number {header}").split(' ').map(str::to_owned).collect();
        Self { header, rows: all }
    }

    /// Leaves out those of the last `count` columns that no row fills. They are for terms that most books do not use.
    fn without_unused(mut self, count: usize) -> Self {
        for column in (self.header.len() - count..self.header.len()).rev() {
            let is_filled = |row: &Vec<Cell>| matches!(&row[column], Cell::Text(value) | Cell::Number(value) if !value.is_empty());
            if !self.rows.iter().any(is_filled) {
                self.header.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }

    pub(super) fn to_csv(&self) -> Outcome<Vec<u8>> {
        let mut file = csv::Writer::from_writer(Vec::new());
        file.write_record(&self.header)?;
        for row in &self.rows {
            file.write_record(row.iter().map(|cell| match cell {
                // Without the apostrophe, a spreadsheet would run such text as a formula.
                Cell::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
                Cell::Text(text) | Cell::Number(text) => text.clone(),
            }))?;
        }
        Ok(file.into_inner().map_err(|error| error.into_error())?)
    }
}

/// The worksheets of a workbook of statements, each with its name.
pub(super) fn workbook(documents: &[v1::StatementDocument]) -> Vec<(&'static str, Grid)> {
    let mut sheets = vec![
        ("Summary", summary(documents)),
        ("Lines", lines(documents)),
        ("Hours", figures(documents, HOURS, |statement| &statement.hours, |model| &model.hours)),
        ("Money", figures(documents, MONEY, |statement| &statement.money, |model| &model.money)),
        ("Days", days(documents)),
        ("Outages", outages(documents)),
        ("SLA", sla_units(documents)),
        ("Balances", balances(documents)),
        ("Corrections", corrections(documents)),
        ("Ratios", ratios(documents)),
        ("Incidents", incidents(documents)),
    ];
    sheets.extend(Some(("Breakdown", breakdown(documents))).filter(|(_, grid)| !grid.rows.is_empty()));
    sheets
}

fn summary(documents: &[v1::StatementDocument]) -> Grid {
    let header = "provider customer time_zone currency due net reserved billable active \
                  external_id purchase_order legal_name address";
    let grid = Grid::new(documents, header, |document, statement| {
        let money = statement.money.clone().unwrap_or_default();
        let hours = statement.hours.clone().unwrap_or_default();
        let mut row = texts_and_numbers(
            &[&document.provider, &statement.customer, &statement.time_zone, &statement.currency_code],
            &[&money.due, &money.net, &hours.reserved, &hours.billable, &hours.active],
        );
        row.extend([statement.external_id(), statement.purchase_order(), statement.legal_name()].map(text));
        row.push(text(heading::in_one_line(statement.address())));
        vec![row]
    });
    grid.without_unused(4)
}

/// One row for each line, or for each part's share of one. The amounts of a statement's rows add up to what is due.
pub(super) fn lines(documents: &[v1::StatementDocument]) -> Grid {
    let label = label_column(documents.iter().flat_map(|document| &document.statement)).unwrap_or_default();
    let header = format!(
        "line_id kind description model gpu_hours rate amount currency customer clause \
         item quantity unit site external_id purchase_order {label}"
    );
    let grid = Grid::new(documents, &header, |_, statement| {
        let mut rows = Vec::new();
        for (part, lines) in lines_by_part(statement) {
            rows.extend(lines.iter().map(|line| line_row(statement, line, part)));
        }
        rows
    });
    grid.without_unused(7)
}

fn line_row(statement: &v1::Statement, line: &v1::Line, part: Option<&v1::BreakdownPart>) -> Vec<Cell> {
    let (hours, units) = hours_or_units(line.quantity(), line.unit.as_ref());
    vec![
        text(&line.id),
        text(&line.kind),
        text(&line.description),
        text(line.model()),
        number(hours),
        number(line.rate()),
        number(&line.amount),
        text(&statement.currency_code),
        text(&statement.customer),
        text(&line.clause),
        text(line.item()),
        number(units),
        text(line.unit()),
        text(line.site()),
        text(statement.external_id()),
        text(statement.purchase_order()),
        text(part.map_or("", |part| &part.value)),
    ]
}

fn breakdown(documents: &[v1::StatementDocument]) -> Grid {
    Grid::new(documents, "by value billable active gross net due", |_, statement| {
        let row = |part: &v1::BreakdownPart| {
            let hours = part.hours.clone().unwrap_or_default();
            let money = part.money.clone().unwrap_or_default();
            texts_and_numbers(
                &[statement.breakdown_by(), &part.value],
                &[&hours.billable, &hours.active, &money.gross, &money.net, &money.due],
            )
        };
        statement.breakdown.iter().map(row).collect()
    })
}

fn incidents(documents: &[v1::StatementDocument]) -> Grid {
    Grid::new(
        documents,
        "incident of_period cause start end ongoing verdict why gpus gpu_hours",
        |_, statement| {
            let row = |incident: &v1::StatementIncident| {
                let [start, end] = [incident.start_time, incident.end_time]
                    .map(|time| local_time(time, &statement.time_zone));
                let v1::StatementIncident { period, cause, ongoing, verdict, .. } = incident;
                texts_and_numbers(
                    &[
                        &incident.incident,
                        period,
                        cause,
                        &start,
                        &end,
                        &ongoing.to_string(),
                        verdict,
                        verdict_in_words(incident),
                    ],
                    &[&incident.gpu_count.to_string(), &incident.hours],
                )
            };
            statement.incidents.iter().map(row).collect()
        },
    )
}

/// One row for each figure: in total and then, if there are several models, by model.
fn figures<T>(
    documents: &[v1::StatementDocument],
    figures: &[Figure<T>],
    of_statement: fn(&v1::Statement) -> &Option<T>,
    of_model: fn(&v1::ModelFigures) -> &Option<T>,
) -> Grid {
    // Rounding stands twice in the table of hours, and is wanted once here.
    let mut distinct: Vec<&Figure<T>> = Vec::new();
    for figure in figures {
        if distinct.iter().all(|earlier| earlier.name != figure.name) {
            distinct.push(figure);
        }
    }

    Grid::new(documents, "model figure value", |_, statement| {
        let mut groups = vec![("all", of_statement(statement))];
        if statement.models.len() > 1 {
            groups.extend(statement.models.iter().map(|model| (model.model.as_str(), of_model(model))));
        }

        let mut rows = Vec::new();
        for (model, values) in groups {
            let Some(values) = values else { continue };
            for figure in distinct.iter().filter(|figure| model == "all" || figure.is_by_model) {
                let value = (figure.value)(values);
                if !value.is_empty() {
                    rows.push(vec![text(model), text(figure.name.to_lowercase()), number(value)]);
                }
            }
        }
        rows
    })
}

fn days(documents: &[v1::StatementDocument]) -> Grid {
    let header = "day reserved billable allocated active idle down unobserved";
    Grid::new(documents, header, |document, statement| {
        let row = |day: &v1::Usage| {
            let start = local_time(day.start_time, &statement.time_zone);
            let date = start.get(..10).unwrap_or_default();
            texts_and_numbers(
                &[date],
                &[
                    day.reserved(),
                    day.billable(),
                    &day.allocated,
                    &day.active,
                    &day.idle,
                    &day.down,
                    &day.unobserved,
                ],
            )
        };
        document.days.iter().map(row).collect()
    })
}

fn outages(documents: &[v1::StatementDocument]) -> Grid {
    Grid::new(documents, "incident cause start end places gpus gpu_hours", |document, statement| {
        let row = |outage: &v1::Outage| {
            let start = local_time(outage.start_time, &statement.time_zone);
            let end = local_time(outage.end_time, &statement.time_zone);
            texts_and_numbers(
                &[&outage.incident, &outage.cause, &start, &end, &outage.places.join(", ")],
                &[&outage.gpu_count.to_string(), &outage.hours],
            )
        };
        document.outages.iter().map(row).collect()
    })
}

fn sla_units(documents: &[v1::StatementDocument]) -> Grid {
    let row = |unit: &v1::SlaUnitCredit| {
        texts_and_numbers(
            &[&unit.unit, &unit.incidents.join(", ")],
            &[&unit.down_hours, &unit.counted_hours, unit.uptime(), &unit.value, &unit.credit],
        )
    };
    Grid::new(documents, "unit incidents down_hours counted_hours uptime value earned", |_, statement| {
        let mut rows = Vec::from_iter(statement.lines.iter().flat_map(|line| &line.sla_units).map(row));
        if statement.lines.iter().any(|line| line.abridged) {
            rows.push(vec![text(crate::text::ABRIDGED)]);
        }
        rows
    })
}

fn balances(documents: &[v1::StatementDocument]) -> Grid {
    let header = "kind id unit opening corrected granted used expired refunded closing";
    let row = |balance: &v1::Balance| {
        let v1::Balance { opening, corrected, granted, used, expired, refunded, closing, .. } = balance;
        texts_and_numbers(
            &[&balance.kind, &balance.id, &balance.unit],
            &[opening, corrected, granted, used, expired, refunded, closing],
        )
    };
    Grid::new(documents, header, |_, statement| statement.balances.iter().map(row).collect())
}

fn corrections(documents: &[v1::StatementDocument]) -> Grid {
    let grid = Grid::new(
        documents,
        "corrected_period line_id description gpu_hours amount quantity unit",
        |_, statement| {
            let mut rows = Vec::new();
            for correction in &statement.corrections {
                for line in &correction.lines {
                    let (hours, units) = hours_or_units(&line.quantity, line.unit.as_ref());
                    let mut row = texts_and_numbers(
                        &[&correction.period, &line.id, &line.description],
                        &[hours, &line.amount, units],
                    );
                    row.push(text(line.unit()));
                    rows.push(row);
                }
            }
            rows
        },
    );
    grid.without_unused(2)
}

fn ratios(documents: &[v1::StatementDocument]) -> Grid {
    Grid::new(documents, "ratio definition bound value numerator denominator coverage", |_, statement| {
        let ratios = statement.utilization.clone().unwrap_or_default();
        let coverage = ratios.coverage.as_ref().map_or("", v1::Ratio::value);
        let row = |DefinedRatio { name, is_sampled, definition, ratio, .. }| {
            let ratio = ratio.cloned().unwrap_or_default();
            let coverage = if is_sampled { coverage } else { "" };
            texts_and_numbers(
                &[name, definition, ratio.bound()],
                &[ratio.value(), ratio.numerator(), ratio.denominator(), coverage],
            )
        };
        defined_ratios(&ratios).into_iter().map(row).collect()
    })
}
