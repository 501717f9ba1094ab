//! Hours by the clock hour or the day.

use gpuledger_api::v1;

use crate::page::{Page, Row, grouped, local_time};

pub fn usage(usage: &[v1::Usage], zone: &str) -> String {
    // Only a contract has reserved and billable hours. The fleet shows its available hours instead.
    let is_contract = usage.iter().any(|bucket| bucket.billable.is_some());
    let first: &[&str] = if is_contract { &["Reserved", "Billable"] } else { &["Available"] };
    let title = format!("GPU-hours, {zone}");
    let header = [&[title.as_str()], first, &["Allocated", "Active", "Idle", "Down", "Unobserved"]].concat();

    let row = |bucket: &v1::Usage| -> Row {
        let mut hours: Vec<&String> = bucket.reserved.iter().chain(&bucket.billable).collect();
        if !is_contract {
            hours.push(&bucket.available);
        }
        hours.extend([&bucket.allocated, &bucket.active, &bucket.idle, &bucket.down, &bucket.unobserved]);

        let start = local_time(bucket.start_time, zone);
        [start].into_iter().chain(hours.into_iter().map(|hours| grouped(hours))).collect()
    };
    let mut page = Page::default();
    page.table("lr", header.into_iter().collect(), usage.iter().map(row));
    page.into_text()
}
