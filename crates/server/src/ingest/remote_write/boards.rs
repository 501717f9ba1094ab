//! What remote-write remembers of each GPU between requests. Nothing that was acknowledged is only here:
//! after a restart, each GPU goes on from its samples and its pods' open rows.

use std::collections::{BTreeMap, HashMap};

use axum::http::StatusCode;
use gpuledger_core::facts::{Caveat, CaveatKind, Fact, Incident, Target};
use gpuledger_core::{GpuId, Instant, MINUTE, Millis, Telemetry};
use gpuledger_import::metrics::{Board, Context, Exporters, Settings, Yield};
use gpuledger_ledger::Snapshot;

use super::request::{Fate, Losses, Points};
use crate::access::{Caller, Territory, check_own};
use crate::failure::Answer;

/// A GPU that has sent nothing for this long is forgotten, and its pods end where they were last seen.
const SILENCE_MAX: Millis = 30 * MINUTE;
const SWEEP_INTERVAL: Millis = MINUTE;
const BOARDS_MAX: usize = 250_000;

#[derive(Default)]
pub(super) struct Boards {
    /// Each with when it was last sent anything.
    known: HashMap<GpuId, (Board, Instant)>,
    exporters: Exporters,
    last_sweep: Instant,
}

/// What one request comes to. Its boards replace the known ones once it is on disk, so that a retry is read anew.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) found: Vec<Yield>,
    /// `None` for one that is forgotten.
    boards: Vec<(GpuId, Option<Board>)>,
}

/// A GPU of another node that `found` says anything of.
fn foreign_in(found: &Yield, territory: &Territory) -> Option<GpuId> {
    let of_incident = |fact: &Fact| match fact {
        Fact::Incident(Incident { target: Target::Gpu(gpu), span, .. }) => {
            territory.foreign_during(gpu, *span)
        }
        _ => None,
    };
    (found.series.iter().find_map(|series| territory.foreign_in(series)))
        .or_else(|| found.sightings.iter().find_map(|it| territory.foreign_during(&it.gpu, it.span)))
        .or_else(|| found.facts.iter().find_map(of_incident))
}

/// With the pods that are open on `gpu` or its instances, whether or not those ever come again.
fn resumed(gpu: &GpuId, snapshot: &Snapshot) -> Answer<Board> {
    let mut board = Board::new(gpu.clone());
    for (device, row) in snapshot.book.open_pod_rows(gpu) {
        // Imports are left out, since they may go on after the pod has left.
        board.resume_pod(device, row, snapshot.streamed_until(device)?);
    }
    Ok(board)
}

impl Boards {
    pub(super) fn read(
        &mut self,
        by_gpu: BTreeMap<GpuId, Vec<Points>>,
        (snapshot, caller, settings): (&Snapshot, &Caller, &Settings),
        losses: &mut Losses,
    ) -> Answer<Reading> {
        let (now, mut reading) = (snapshot.time, Reading::default());
        let territory = Territory::of(caller, &snapshot.book, now)?;
        // A node's token must not teach it to pass over other nodes' pods.
        let mut own_exporters = territory.as_ref().map(|_| self.exporters.clone());
        let exporters = own_exporters.as_mut().unwrap_or(&mut self.exporters);
        by_gpu.values().flatten().for_each(|(source, _)| exporters.learn_from(source));
        let context = Context { settings, exporters, is_live: true };
        if now - self.last_sweep >= SWEEP_INTERVAL {
            self.last_sweep = now;
            let silent = self
                .known
                .iter()
                .filter(|(gpu, (_, heard))| now - *heard > SILENCE_MAX && !by_gpu.contains_key(gpu));
            for (gpu, (board, _)) in silent {
                let mut found = Yield::default();
                board.clone().take(&context, true, &mut found)?;
                found.series.clear();
                reading.found.push(found);
                reading.boards.push((gpu.clone(), None));
            }
        }
        for (gpu, series) in by_gpu {
            let point_count = series.iter().map(|(_, points)| points.len()).sum();
            // A collector that has the GPU gets its pods from the kubelet.
            let has_collector = snapshot.book.registrations(&gpu).any(|it| it.live);
            let mut board = match self.known.get(&gpu) {
                Some((board, _)) => board.clone(),
                None if has_collector && !settings.reads_pods => Board::new(gpu.clone()),
                None => resumed(&gpu, snapshot)?,
            };
            let with_pods = series.iter().filter(|(source, _)| context.names_pod(source));
            let unread_pod = with_pods.flat_map(|(_, points)| points).map(|(time, _)| *time).min();
            for (source, points) in &series {
                if let Some(device) = board.new_device(source)
                    && let Some(stored) = snapshot.extent(device)?
                {
                    board.resume(device, stored.end);
                }
                points.iter().for_each(|(time, value)| board.add(source, *time, *value, settings));
            }
            let mut found = Yield::default();
            if let Err(invalid) = board.take(&context, false, &mut found) {
                losses.refuse_as_bad(point_count, (gpu.as_str(), board.latest().min(now)), &invalid);
                continue;
            }
            let mut nodes = found.series.iter().filter_map(|series| series.node.as_ref());
            let names_another = nodes.any(|node| check_own(caller, node.as_str()).is_err());
            let foreign = territory
                .as_ref()
                .and_then(|it| Some((it, foreign_in(&found, it).or(names_another.then(|| gpu.clone()))?)));
            // Points that add nothing would still change what is remembered of the GPU.
            let foreign = foreign.or_else(|| {
                let territory = territory.as_ref()?;
                let moment = gpuledger_core::Span::moment_before(board.latest());
                Some((territory, territory.foreign_during(&gpu, moment)?))
            });
            if let Some((territory, foreign)) = foreign {
                losses.refuse(point_count, StatusCode::FORBIDDEN, territory.caveat(&foreign));
                continue;
            }
            if let Some(time) = unread_pod.filter(|_| !has_collector && !settings.reads_pods) {
                let message = "Remote-write's labels name pods, which are not billed. Unless other allocations \
                               cover them, serve with --pods, and backfill with that too.";
                let caveat =
                    Caveat::daily(CaveatKind::LeftOut, "unread_pods", "labels", time, message.to_owned());
                found.facts.push(Fact::Caveat(caveat));
            }
            losses.count(Fate::Recorded, point_count);
            reading.found.push(found);
            reading.boards.push((gpu, Some(board)));
        }
        Ok(reading)
    }

    pub(super) fn keep(&mut self, reading: Reading, now: Instant) {
        for (gpu, board) in reading.boards {
            match board.filter(|_| self.known.len() < BOARDS_MAX || self.known.contains_key(&gpu)) {
                Some(board) => _ = self.known.insert(gpu, (board, now)),
                None => _ = self.known.remove(&gpu),
            }
        }
    }
}
