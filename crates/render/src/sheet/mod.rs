//! A document as a list of blocks, which HTML and PDF each set in their own way.

mod charts;
mod glance;
pub mod html;
mod ratios;
mod statement;

use std::ops::Range;

use gpuledger_api::v1;
use gpuledger_core::exact;

pub use charts::{Bar, Bridge, Days, Tone, Trend, round_top, thousandths};
pub use glance::glance;
pub(crate) use ratios::{DefinedRatio, defined_ratios};
pub use statement::{evidence_files, statement};

pub use crate::page::{Row, RowStyle, Surface, brief, counted, grouped, local_time, number, some_of, window};

#[derive(Default)]
pub struct Sheet {
    pub title: String,
    /// A word that is shown on every page, such as "DRAFT".
    pub mark: Option<&'static str>,
    pub blocks: Vec<Block>,
    /// The blocks that few readers need, and that a screen may fold away. They begin with a heading.
    pub appendix: Range<usize>,
}

pub enum Block {
    /// Labels and values.
    Facts(Vec<(&'static str, String)>),
    Answers(Vec<Answer>),
    Heading(String),
    Text(String),
    Notice(String),
    Code(String),
    Table(Table),
    Bridge(Bridge),
    Days(Days),
    Trend(Trend),
}

/// A headline figure, shown as a card under the question that it answers.
pub struct Answer {
    pub question: &'static str,
    pub figure: String,
    pub unit: String,
    pub detail: String,
}

pub struct Table {
    /// Whether each column holds numbers, which are aligned to the right.
    pub is_number: Vec<bool>,
    pub header: Vec<String>,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn is_total(row: &Row) -> bool {
        row.style == RowStyle::Total
    }
}

impl Sheet {
    pub fn heading(&mut self, text: &str) {
        self.blocks.push(Block::Heading(text.to_owned()));
    }

    pub fn text(&mut self, text: &str) {
        self.blocks.push(Block::Text(text.to_owned()));
    }

    /// Adds the tables of a contract's balances and SLA claims.
    pub fn balances(&mut self, balances: &v1::ContractBalances) {
        let time = |time| local_time(time, &balances.time_zone);
        let row = |balance: &v1::LiveBalance| {
            Row::from_iter([
                if balance.kind == balance.id {
                    balance.id.clone()
                } else {
                    format!("{} {}", balance.kind, balance.id)
                },
                format!("{} {}", grouped(&balance.left), balance.unit),
                time(balance.expire_time),
                time(balance.run_out_time),
            ])
        };
        if !balances.balances.is_empty() {
            let header = Row::from_iter(["Balance", "Left", "Expires", "Runs out, at this rate"]);
            self.table("lr", header, balances.balances.iter().map(row));
        }
        crate::text::figures::claims(self, &balances.claims, &balances.time_zone);
    }
}

impl Surface for Sheet {
    fn gap(&mut self) {}

    fn paragraph(&mut self, _indent: usize, text: &str) {
        self.text(text);
    }

    fn table(&mut self, alignment: &str, header: Row, rows: impl IntoIterator<Item = Row>) {
        let last_repeated = alignment.chars().last().into_iter().cycle();
        let sides = alignment.chars().chain(last_repeated);
        let is_number = sides.take(header.cells.len()).map(|side| side == 'r').collect();
        self.blocks.push(Block::Table(Table {
            is_number,
            header: header.cells,
            rows: rows.into_iter().collect(),
        }));
    }
}

/// Prints hours with exactly one decimal, so that they line up in a column.
pub fn tenths(hours: &str) -> String {
    grouped(&exact::print(&number(hours), 1))
}

/// Prints a ratio as a percentage with one decimal, if it has a value.
pub fn brief_percent(ratio: Option<&v1::Ratio>) -> Option<String> {
    let value = ratio?.value.as_ref()?;
    let percent = number(value) * exact::whole(100);
    Some(format!("{}%", exact::print(&percent, 1)))
}
