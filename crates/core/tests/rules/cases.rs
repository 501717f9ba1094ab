//! The worked cases, from their files to their figures with no ledger and no server.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use gpuledger_api::json::to_json;
use gpuledger_api::{fleet_message, statement_message};
use gpuledger_core::facts::{Change, FactName};
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::{Book, MemoryTelemetry, Period, Zone};
use gpuledger_import::{Item, Options, expand, parse_time, read};
use gpuledger_testkit::cases;
use serde_json::{Value, json};

/// After every case's last period.
const NOW: &str = "2026-12-15";

fn load(folder: &Path) -> (Book, MemoryTelemetry) {
    let mut book = Book::default();
    let mut telemetry = MemoryTelemetry::default();
    let mut histories: BTreeMap<FactName, Vec<Change>> = BTreeMap::new();
    let mut all_series = Vec::new();
    for input in expand(&[folder.to_owned()]).unwrap() {
        let mut sink = |item: Item| {
            match item {
                Item::Change { change, .. } => {
                    let history = histories.entry(change.name.clone()).or_default();
                    // An older revision, or a repeat, changes nothing.
                    if change.outcome(history).is_recorded() {
                        book.apply(&change, 1, 0);
                        history.push(*change);
                    }
                }
                Item::Series(series) => all_series.push(series),
                Item::Sighting(_) | Item::Tally(_) => {}
            }
            ControlFlow::Continue(())
        };
        read(&input, &Options::default(), &mut sink).unwrap();
    }
    for series in all_series {
        // The ledger registers a GPU that no inventory lists when its first samples come.
        if let Some(registration) = book.news_of(&series) {
            book.apply(&registration.into(), 1, 0);
        }
        telemetry.record(&series.gpu, &series.samples);
    }
    (book, telemetry)
}

/// In the form that `reconcile --format json` prints.
fn reconcile(book: &Book, telemetry: &MemoryTelemetry, periods: &str, by: Option<&str>) -> Value {
    let (first, last) = periods.split_once("..").unwrap_or((periods, periods));
    let [first, last]: [Period; 2] = [first, last].map(|period| period.parse().unwrap());
    let zone = Zone::default();
    let reconciler = Reconciler::new(book, telemetry, parse_time(NOW, &zone).unwrap());

    let mut statements = Vec::new();
    for contract in book.contracts() {
        for draft in reconciler.statements(contract, first, last).unwrap() {
            let mut message = statement_message(&draft, 1);
            if let Some(by) = by {
                let breakdown = reconciler.breakdown(contract, draft.period, &by.parse().unwrap()).unwrap();
                message.breakdown_by = Some(by.to_owned());
                message.set_breakdown(&breakdown, contract.currency);
            }
            statements.push(to_json(&message).unwrap());
        }
    }
    let fleet = fleet_message(&reconciler.fleet(first, last, &zone).unwrap(), (first, last), &zone, 1);
    json!({ "statements": statements, "fleet": to_json(&fleet).unwrap() })
}

#[test]
fn every_worked_case_gives_its_figures() {
    let mut mistakes = Vec::new();
    for folder in cases::folders() {
        let (book, telemetry) = load(&folder);
        mistakes.extend(cases::mistakes(&folder, |periods, by| reconcile(&book, &telemetry, periods, by)));
    }
    assert_eq!(mistakes, [""; 0]);
}
