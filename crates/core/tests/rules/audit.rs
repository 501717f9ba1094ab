//! Audits whose outcome turns on milliseconds, which a test with a live collector cannot set.

use gpuledger_api::{json, v1};
use gpuledger_core::facts::Change;
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::reconcile::audit::{DiscrepancyKind, Scope, Thresholds};
use gpuledger_core::{Book, GpuId, MINUTE, MemoryTelemetry, Sample, Span, Utilization, Zone};
use gpuledger_import::parse_time;
use gpuledger_testkit::worlds::name;
use serde_json::{Value, json};

fn book_of(facts: &[Value]) -> Book {
    let mut book = Book::default();
    for fact in facts {
        let message: v1::FactChange =
            json::from_json(json!({ "fact": fact }).to_string().as_bytes()).unwrap();
        book.apply(&Change::try_from(message).unwrap(), 1, 0);
    }
    book
}

#[test]
fn a_busy_instance_that_nobody_holds_is_found_even_if_it_was_seen_just_after_its_gpu() {
    let start = "2026-06-10T00:00:00Z";
    let just_after = "2026-06-10T00:00:00.001Z";
    let instance = |id: &str| json!({ "instance": { "id": id, "gpu": "GPU-1", "share": "1/7", "start_time": just_after } });
    let book = book_of(&[
        json!({ "gpu": { "id": "GPU-1", "node": "n1", "model": "H100", "start_time": start } }),
        instance("MIG-held"),
        instance("MIG-free"),
        json!({ "contract": { "id": "acme", "start_time": start } }),
        json!({ "allocation": { "contract": "acme", "gpu": "MIG-held", "start_time": start } }),
    ]);
    let zone = Zone::default();
    let seen = parse_time(just_after, &zone).unwrap();
    let busy = Sample::new(Span::new(seen, seen + 5 * MINUTE), Utilization::from_basis_points(9000));
    let mut telemetry = MemoryTelemetry::default();
    for device in ["GPU-1", "MIG-held", "MIG-free"] {
        telemetry.record(&name(device), &[busy]);
    }

    let thresholds = Thresholds {
        min_hours: 0.into(),
        unallocated_percent: 1.into(),
        idle_percent: 30.into(),
        unobserved_percent: 1.into(),
        active_percent: 5.into(),
        concession_percent: 10.into(),
        grant_amount: 10.into(),
        skew_seconds: 5.into(),
    };
    let scope = Scope { period: name("2026-06"), zone, only: None, thresholds, skews: Vec::new() };
    let (found, _) = Reconciler::new(&book, &telemetry, busy.span.end).audit(&scope).unwrap();
    let leaks =
        found.largest_first().into_iter().filter(|found| found.kind == DiscrepancyKind::ActiveUnallocated);
    let devices: Vec<GpuId> = leaks.flat_map(|leak| leak.gpus).collect();
    assert_eq!(devices, [name::<GpuId>("MIG-free")]);
}
