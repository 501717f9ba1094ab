//! The collectors' latest heartbeats.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuledger_api::clock::{self, SKEW_MAX};
use gpuledger_api::fields::{instant, missing, parsed, stamp};
use gpuledger_api::store::ClockSkew;
use gpuledger_api::v1;
use gpuledger_core::{DAY, Instant, Invalid, MINUTE, Millis, NodeId, StreamId};
use gpuledger_ledger::{AdminRecord, Ledger, OWN_ACTOR, Snapshot};
use parking_lot::Mutex;
use prost::Message;

use crate::access::Caller;
use crate::blocking::blocking;
use crate::failure::Answer;
use crate::lookup::Paging;

const PAGE_SIZES: (usize, usize) = (100, 1000);
const SILENCE_MAX: Millis = MINUTE;
/// These three bound the memory used.
const NODES_MAX: usize = 200_000;
const COLLECTORS_PER_NODE_MAX: usize = 64;
const STATUS_BYTES_MAX: usize = 64 << 10;

struct Heard {
    status: v1::CollectorStatus,
    time: Instant,
    skew: Millis,
}

#[derive(Default)]
pub(crate) struct Collectors(Mutex<BTreeMap<String, Vec<Heard>>>);

/// Each node is in one of the three counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct CollectorCensus {
    pub(crate) reporting_count: u64,
    pub(crate) silent_count: u64,
    pub(crate) skewed_count: u64,
    pub(crate) backlog_bytes: u64,
}

/// For audits. Once a day is enough, unless it has doubled.
fn record_skew(ledger: &Ledger, node: &NodeId, time: Instant, skew: Millis) -> Answer<()> {
    let latest = ledger.admin_state(|it| it.skews.get(node.as_str())?.last().copied());
    if latest.is_some_and(|(then, known)| time - then < DAY && skew.abs() < 2 * known.abs()) {
        return Ok(());
    }
    let note = AdminRecord::ClockSkew(ClockSkew { node: node.to_string(), skew_ms: skew });
    ledger.write_admin((OWN_ACTOR, time), |_| Ok(Some(note)))
}

impl Collectors {
    pub(crate) async fn report(
        &self,
        ledger: &Arc<Ledger>,
        request: v1::ReportStatusRequest,
    ) -> Answer<v1::ReportStatusResponse> {
        let time = clock::now();
        let (node, skew) = self.hear(request.status.ok_or_else(|| missing("status"))?, time)?;
        let skewed = skew.abs() > SKEW_MAX;
        if skewed {
            blocking(ledger, move |ledger| record_skew(ledger, &node, time, skew)).await?;
        }
        Ok(v1::ReportStatusResponse { skew_ms: skew, skewed })
    }

    fn hear(&self, status: v1::CollectorStatus, time: Instant) -> Answer<(NodeId, Millis)> {
        let (node, _): (NodeId, StreamId) =
            (parsed("status.node", &status.node)?, parsed("status.run_id", &status.run_id)?);
        status.check_size().map_err(|fault| fault.at("status"))?;
        let skew = instant("status.send_time", status.send_time)? - time;
        let mut nodes = self.0.lock();
        if status.encoded_len() > STATUS_BYTES_MAX
            || (nodes.len() >= NODES_MAX && !nodes.contains_key(node.as_str()))
        {
            let problem =
                format!("a server keeps {STATUS_BYTES_MAX} bytes of status for each of {NODES_MAX} nodes");
            return Err(Invalid::new(problem, "send less").at("status").into());
        }
        let heard = nodes.entry(node.to_string()).or_default();
        let before =
            heard.iter().position(|it| it.status.run_id == status.run_id).map(|index| heard.remove(index));
        // An earlier run of this collector, as opposed to another that runs beside it.
        heard.retain(|it| it.status.spool_path != status.spool_path || time - it.time < status.uptime_ms);
        heard.drain(..heard.len().saturating_sub(COLLECTORS_PER_NODE_MAX - 1));
        let skewed = skew.abs() > SKEW_MAX;
        if skewed && before.as_ref().is_none_or(|before| before.skew.abs() <= SKEW_MAX) {
            tracing::warn!(node = node.as_str(), skew_ms = skew, "a collector's clock is skewed");
        }
        let known = before.map(|before| before.status.gaps).unwrap_or_default();
        for gap in status.gaps.iter().filter(|gap| known.iter().all(|it| it.start_time != gap.start_time)) {
            tracing::warn!(
                node = node.as_str(),
                cause = gap.cause,
                "a collector has had to throw samples away"
            );
        }
        heard.push(Heard { status, time, skew });
        Ok((node, skew))
    }

    /// A node whose GPUs have all left service is not silent, but gone.
    pub(crate) fn census(&self, snapshot: &Snapshot) -> CollectorCensus {
        let expected: Vec<&NodeId> = snapshot.book.collected_nodes(snapshot.time).collect();
        let (nodes, mut census) = (self.0.lock(), CollectorCensus::default());
        let is_recent = |it: &&Heard| snapshot.time - it.time <= SILENCE_MAX;
        for heard in nodes.values() {
            match heard.iter().filter(is_recent).map(|it| it.skew.abs()).max() {
                Some(skew) if skew > SKEW_MAX => census.skewed_count += 1,
                Some(_) => census.reporting_count += 1,
                None => {}
            }
            let backlogs = heard.iter().map(|it| it.status.backlog_bytes.max(0).cast_unsigned());
            census.backlog_bytes = backlogs.fold(census.backlog_bytes, u64::saturating_add);
        }
        let is_heard =
            |node: &NodeId| nodes.get(node.as_str()).is_some_and(|all| all.iter().any(|it| is_recent(&it)));
        CollectorCensus {
            silent_count: expected.into_iter().filter(|node| !is_heard(node)).count() as u64,
            ..census
        }
    }

    /// A page holds all the collectors of each of its nodes.
    pub(crate) fn list(
        &self,
        ledger: &Ledger,
        caller: &Caller,
        mut request: v1::ListCollectorsRequest,
    ) -> Answer<v1::ListCollectorsResponse> {
        let page = Paging::take(&mut request.page_size, &mut request.page_token, None)
            .open(ledger, &request, PAGE_SIZES)?;
        let (now, after) = (clock::now(), page.cursor.clone().unwrap_or_default());
        let is_wanted = |node: &str| *node > *after && caller.node().is_none_or(|own| own == node);
        let registered =
            page.snapshot.book.collected_nodes(now).map(NodeId::as_str).filter(|node| is_wanted(node));
        let mut listed: BTreeMap<String, Vec<v1::Collector>> = (registered.take(page.size + 1))
            .map(|node| {
                let status = Some(v1::CollectorStatus { node: node.to_owned(), ..Default::default() });
                (node.to_owned(), vec![v1::Collector { status, silent: true, ..Default::default() }])
            })
            .collect();
        let collector = |Heard { status, time, skew }: &Heard| v1::Collector {
            status: Some(status.clone()),
            last_contact_time: stamp(*time),
            skew_ms: Some(*skew),
            skewed: skew.abs() > SKEW_MAX,
            silent: now - *time > SILENCE_MAX,
        };
        for (node, heard) in self.0.lock().iter().filter(|(node, _)| is_wanted(node)).take(page.size + 1) {
            listed.insert(node.clone(), heard.iter().map(collector).collect());
        }
        let (nodes, next_page_token) = page.fill(listed.into_iter().map(Ok), |(node, _)| node.clone())?;
        let collectors = nodes.into_iter().flat_map(|(_, collectors)| collectors).collect();
        Ok(v1::ListCollectorsResponse { collectors, next_page_token, server_time: stamp(now) })
    }
}
