//! Hours by the clock hour or the day.

use gpuledger_api::v1;

use crate::page::{Page, Row, grouped, local_time};

pub fn usage(usage: &[v1::Usage], zone: &str) -> String {
    let is_contract = usage.iter().any(|it| it.billable.is_some());
    let first: &[&str] = if is_contract { &["Reserved", "Billable"] } else { &["Available"] };
    let title = format!("GPU-hours, {zone}");
    let header = [&[title.as_str()], first, &["Allocated", "Active", "Idle", "Down", "Unobserved"]].concat();
    let row = |it: &v1::Usage| -> Row {
        let first =
            it.reserved.iter().chain(&it.billable).chain(Some(&it.available).filter(|_| !is_contract));
        let hours = first.chain([&it.allocated, &it.active, &it.idle, &it.down, &it.unobserved]);
        [local_time(it.start_time, zone)].into_iter().chain(hours.map(|hours| grouped(hours))).collect()
    };
    let mut page = Page::default();
    page.table("lr", header.into_iter().collect(), usage.iter().map(row));
    page.into_text()
}
