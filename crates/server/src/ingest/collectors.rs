//! The collectors' latest heartbeats.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpuledger_api::clock::{self, SKEW_MAX};
use gpuledger_api::fields::{instant, missing, parsed, stamp};
use gpuledger_api::store::ClockSkew;
use gpuledger_api::v1;
use gpuledger_core::facts::Target;
use gpuledger_core::{DAY, Instant, Invalid, MINUTE, Millis, NodeId, StreamId};
use gpuledger_ledger::{AdminRecord, Ledger, OWN_ACTOR, Snapshot};
use parking_lot::Mutex;
use prost::Message;

use crate::access::Caller;
use crate::blocking::blocking;
use crate::failure::Answer;
use crate::lookup::{PageSizes, Paging};

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };
/// A collector is silent once it has sent no heartbeat for this long.
pub(crate) const SILENCE_MAX: Millis = MINUTE;
/// A silent collector is forgotten after this long, unless it is the last that was heard from a node in service.
const MEMORY_MAX: Millis = DAY;
// These three bound the memory used.
const NODES_MAX: usize = 200_000;
const COLLECTORS_PER_NODE_MAX: usize = 64;
const STATUS_BYTES_MAX: usize = 64 << 10;

/// The latest status of one run of a collector.
struct Heartbeat {
    status: v1::CollectorStatus,
    /// When the status arrived, by the server's clock.
    time: Instant,
    /// How far the collector's clock is ahead of the server's.
    skew: Millis,
}

impl Heartbeat {
    fn message(&self, now: Instant) -> v1::Collector {
        v1::Collector {
            status: Some(self.status.clone()),
            last_contact_time: stamp(self.time),
            skew_ms: Some(self.skew),
            skewed: self.skew.abs() > SKEW_MAX,
            silent: now - self.time > SILENCE_MAX,
            uncollected: false,
        }
    }
}

/// The heartbeats are kept only in memory. Each node's are in the order in which they arrived.
#[derive(Default)]
pub(crate) struct Collectors {
    by_node: Mutex<BTreeMap<String, Vec<Heartbeat>>>,
}

/// The nodes by the state of their collectors. No node is in more than one of the three counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct CollectorCensus {
    pub(crate) reporting_count: u64,
    pub(crate) silent_count: u64,
    pub(crate) skewed_count: u64,
    pub(crate) backlog_bytes: u64,
}

/// Records a node's clock skew for audits. Once a day is enough, unless the skew has doubled.
fn record_skew(ledger: &Ledger, node: &NodeId, time: Instant, skew: Millis) -> Answer<()> {
    let latest = ledger.admin_state(|admin| admin.skews.get(node.as_str())?.last().copied());
    if latest.is_some_and(|(then, known)| time - then < DAY && skew.abs() < 2 * known.abs()) {
        return Ok(());
    }
    let note = AdminRecord::ClockSkew(ClockSkew { node: node.to_string(), skew_ms: skew });
    ledger.write_admin((OWN_ACTOR, time), |_| Ok(Some(note)))
}

/// Logs a skew or a gap in the samples that the run's `previous` heartbeat did not have.
fn warn_of_changes(node: &NodeId, previous: Option<Heartbeat>, latest: &Heartbeat) {
    let was_skewed = previous.as_ref().is_some_and(|previous| previous.skew.abs() > SKEW_MAX);
    if latest.skew.abs() > SKEW_MAX && !was_skewed {
        tracing::warn!(node = node.as_str(), skew_ms = latest.skew, "a collector's clock is skewed");
    }

    let known_gaps = previous.map(|previous| previous.status.gaps).unwrap_or_default();
    for gap in &latest.status.gaps {
        if known_gaps.iter().all(|known| known.start_time != gap.start_time) {
            tracing::warn!(
                node = node.as_str(),
                cause = gap.cause,
                "a collector has had to throw samples away"
            );
        }
    }
}

impl Collectors {
    /// Takes a heartbeat, and tells the collector how far off its clock is.
    pub(crate) async fn report(
        &self,
        ledger: &Arc<Ledger>,
        request: v1::ReportStatusRequest,
    ) -> Answer<v1::ReportStatusResponse> {
        let time = clock::now();
        let status = request.status.ok_or_else(|| missing("status"))?;
        let (node, skew) = self.remember(status, time)?;
        let skewed = skew.abs() > SKEW_MAX;
        if skewed {
            blocking(ledger, move |ledger| record_skew(ledger, &node, time, skew)).await?;
        }
        Ok(v1::ReportStatusResponse { skew_ms: skew, skewed })
    }

    /// Checks `status`, and keeps it in place of the collector's last. Returns its node and its clock's skew.
    fn remember(&self, status: v1::CollectorStatus, time: Instant) -> Answer<(NodeId, Millis)> {
        let node: NodeId = parsed("status.node", &status.node)?;
        parsed::<StreamId>("status.run_id", &status.run_id)?;
        status.check_size().map_err(|invalid| invalid.at("status"))?;
        let skew = instant("status.send_time", status.send_time)? - time;

        let mut nodes = self.by_node.lock();
        if status.encoded_len() > STATUS_BYTES_MAX
            || (nodes.len() >= NODES_MAX && !nodes.contains_key(node.as_str()))
        {
            let problem =
                format!("a server keeps {STATUS_BYTES_MAX} bytes of status for each of {NODES_MAX} nodes");
            return Err(Invalid::new(problem, "send less").at("status").into());
        }

        let heartbeats = nodes.entry(node.to_string()).or_default();
        let same_run = heartbeats.iter().position(|other| other.status.run_id == status.run_id);
        let previous = same_run.map(|index| heartbeats.remove(index));
        // A run with the same spool that was last heard before this one began is an earlier run of this
        // collector, and is forgotten. The others may still be running, and are kept.
        heartbeats.retain(|other| {
            other.status.spool_path != status.spool_path || time - other.time < status.uptime_ms
        });
        heartbeats.drain(..heartbeats.len().saturating_sub(COLLECTORS_PER_NODE_MAX - 1));

        let heartbeat = Heartbeat { status, time, skew };
        warn_of_changes(&node, previous, &heartbeat);
        heartbeats.push(heartbeat);
        Ok((node, skew))
    }

    /// The time now by the middle one of the reporting nodes' clocks, if any node reports.
    pub(crate) fn majority_time(&self) -> Option<Instant> {
        let now = clock::now();
        let nodes = self.by_node.lock();
        let latest = nodes.values().filter_map(|heartbeats| heartbeats.last());
        let recent = latest.filter(|heartbeat| now - heartbeat.time <= SILENCE_MAX);
        let mut skews = Vec::from_iter(recent.map(|heartbeat| heartbeat.skew));
        skews.sort_unstable();
        Some(now + *skews.get(skews.len() / 2)?)
    }

    /// Forgets the silent collectors of nodes whose GPUs have all left service, and others that are long silent.
    pub(crate) fn forget_gone(&self, snapshot: &Snapshot) -> Answer<()> {
        let silence = |heartbeat: &Heartbeat| snapshot.time - heartbeat.time;
        let has_silent =
            |heartbeats: &[Heartbeat]| heartbeats.iter().any(|heartbeat| silence(heartbeat) > SILENCE_MAX);
        let silent_nodes: Vec<String> = self
            .by_node
            .lock()
            .iter()
            .filter(|(_, all)| has_silent(all))
            .map(|(node, _)| node.clone())
            .collect();
        if silent_nodes.is_empty() {
            return Ok(());
        }

        let expected: BTreeSet<&NodeId> = snapshot.book.collected_nodes(snapshot.time).collect();
        let reconciler = snapshot.reconciler();
        for name in silent_nodes {
            let node: NodeId = name.parse()?;
            let is_expected = expected.contains(&node);
            let is_gone = !is_expected && reconciler.knows(&Target::Node(node))?;
            let silence_max = if is_gone { SILENCE_MAX } else { MEMORY_MAX };

            let mut nodes = self.by_node.lock();
            let Some(heartbeats) = nodes.get_mut(&name) else { continue };
            let last_word = heartbeats.pop_if(|_| is_expected);
            heartbeats.retain(|heartbeat| silence(heartbeat) <= silence_max);
            heartbeats.extend(last_word);
            if heartbeats.is_empty() {
                nodes.remove(&name);
            }
        }
        Ok(())
    }

    /// Counts the nodes by state. A node whose GPUs have all left service is not counted as silent.
    pub(crate) fn census(&self, snapshot: &Snapshot) -> CollectorCensus {
        let silent_count = self.unheard_nodes(snapshot).len() as u64;
        let nodes = self.by_node.lock();
        let is_recent = |heartbeat: &Heartbeat| snapshot.time - heartbeat.time <= SILENCE_MAX;

        let mut census = CollectorCensus { silent_count, ..CollectorCensus::default() };
        for heartbeats in nodes.values() {
            let recent = heartbeats.iter().filter(|heartbeat| is_recent(heartbeat));
            match recent.map(|heartbeat| heartbeat.skew.abs()).max() {
                Some(skew) if skew > SKEW_MAX => census.skewed_count += 1,
                Some(_) => census.reporting_count += 1,
                None => {}
            }
            for heartbeat in heartbeats {
                let backlog_bytes = heartbeat.status.backlog_bytes.max(0).cast_unsigned();
                census.backlog_bytes = census.backlog_bytes.saturating_add(backlog_bytes);
            }
        }
        census
    }

    /// The nodes in service that have had a collector, and have no recent heartbeat.
    pub(crate) fn unheard_nodes(&self, snapshot: &Snapshot) -> BTreeSet<String> {
        let expected = Vec::from_iter(snapshot.book.collected_nodes(snapshot.time).map(NodeId::as_str));
        let nodes = self.by_node.lock();
        let is_recent = |heartbeat: &Heartbeat| snapshot.time - heartbeat.time <= SILENCE_MAX;
        let is_heard = |node: &str| nodes.get(node).is_some_and(|all| all.iter().any(is_recent));
        expected.into_iter().filter(|node| !is_heard(node)).map(str::to_owned).collect()
    }

    /// Lists the collectors by node. A page holds all the collectors of each of its nodes.
    pub(crate) fn list(
        &self,
        ledger: &Ledger,
        caller: &Caller,
        mut request: v1::ListCollectorsRequest,
    ) -> Answer<v1::ListCollectorsResponse> {
        let page = Paging::take(&mut request.page_size, &mut request.page_token, None)
            .open(ledger, &request, PAGE_SIZES)?;
        let now = clock::now();
        let after = page.cursor.clone().unwrap_or_default();
        let is_wanted = |node: &str| *node > *after && caller.node().is_none_or(|own| own == node);

        // A node that the ledger expects a collector on is listed as silent, unless a
        // heartbeat replaces that.
        let mut listed: BTreeMap<String, Vec<v1::Collector>> = BTreeMap::new();
        let book = &page.snapshot.book;
        let in_service = book.nodes().filter(|node| {
            request.show_uncollected && is_wanted(node.as_str()) && book.listed_count(node, now) > 0
        });
        for node in in_service.take(page.size + 1) {
            let status = Some(v1::CollectorStatus { node: node.to_string(), ..Default::default() });
            listed.insert(
                node.to_string(),
                vec![v1::Collector { status, uncollected: true, ..Default::default() }],
            );
        }
        let expected = book.collected_nodes(now).map(NodeId::as_str);
        for node in expected.filter(|node| is_wanted(node)).take(page.size + 1) {
            let status = Some(v1::CollectorStatus { node: node.to_owned(), ..Default::default() });
            listed
                .insert(node.to_owned(), vec![v1::Collector { status, silent: true, ..Default::default() }]);
        }
        for (node, heartbeats) in
            self.by_node.lock().iter().filter(|(node, _)| is_wanted(node)).take(page.size + 1)
        {
            listed.insert(node.clone(), heartbeats.iter().map(|heartbeat| heartbeat.message(now)).collect());
        }

        let (nodes, next_page_token) = page.fill(listed.into_iter().map(Ok), |(node, _)| node.clone())?;
        let collectors = nodes.into_iter().flat_map(|(_, collectors)| collectors).collect();
        Ok(v1::ListCollectorsResponse { collectors, next_page_token, server_time: stamp(now) })
    }
}
