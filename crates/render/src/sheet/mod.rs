//! A document as a list of blocks, which HTML and PDF each set in their own way.

mod charts;
pub mod html;
mod statement;

pub use charts::{Bar, Bridge, Days, Tone, Trend};
use gpuledger_core::exact;
pub(crate) use statement::defined;
pub use statement::{glance, statement};

pub use crate::page::{Row, RowStyle, Surface, counted, grouped, local_time, some_of, window};

#[derive(Default)]
pub struct Sheet {
    pub title: String,
    /// Said on every page, such as "DRAFT".
    pub mark: Option<&'static str>,
    pub blocks: Vec<Block>,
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

pub struct Answer {
    pub question: &'static str,
    pub figure: String,
    pub unit: String,
    pub detail: String,
}

pub struct Table {
    /// For each column.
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

    pub fn balances(&mut self, balances: &gpuledger_api::v1::ContractBalances) {
        let time = |time| local_time(time, &balances.time_zone);
        let row = |it: &gpuledger_api::v1::LiveBalance| {
            let left = format!("{} {}", grouped(&it.left), it.unit);
            Row::from_iter([
                format!("{} {}", it.kind, it.id),
                left,
                time(it.expire_time),
                time(it.run_out_time),
            ])
        };
        if !balances.balances.is_empty() {
            self.table(
                "lr",
                Row::from_iter(["Balance", "Left", "Expires", "Runs out, at this rate"]),
                balances.balances.iter().map(row),
            );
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
        let sides = alignment.chars().chain(alignment.chars().last().into_iter().cycle());
        let is_number = sides.take(header.cells.len()).map(|side| side == 'r').collect();
        self.blocks.push(Block::Table(Table {
            is_number,
            header: header.cells,
            rows: rows.into_iter().collect(),
        }));
    }
}

pub fn number(text: &str) -> exact::Exact {
    exact::from_decimal(exact::parse_decimal(text).unwrap_or_default())
}

/// For a glance. The tables have every decimal.
pub fn brief(hours: &str) -> String {
    grouped(exact::print(&number(hours), 2).trim_end_matches('0').trim_end_matches('.'))
}

/// For a column.
pub fn tenths(hours: &str) -> String {
    grouped(&exact::print(&number(hours), 1))
}

pub fn brief_percent(ratio: Option<&gpuledger_api::v1::Ratio>) -> Option<String> {
    Some(format!("{}%", exact::print(&(number(ratio?.value.as_ref()?) * exact::whole(100)), 1)))
}
