//! What remote-write remembers of each GPU between requests: a [`Board`], which turns the GPU's points into
//! samples, pods and incidents. Nothing that was acknowledged is only here: after a restart, each GPU goes
//! on from its samples and its pods' open rows.

use std::collections::{BTreeMap, HashMap};

use axum::http::StatusCode;
use gpuledger_core::facts::{Caveat, CaveatKind, Fact, Incident, Target};
use gpuledger_core::{GpuId, Instant, MINUTE, Millis, Span, Telemetry};
use gpuledger_import::metrics::{Board, Context, Exporters, Settings, Yield};
use gpuledger_ledger::Snapshot;

use super::request::{Fate, Losses, Points};
use crate::access::{Caller, Territory, check_own};
use crate::failure::Answer;

/// A GPU that has sent nothing for this long is forgotten, and its pods end where they were last seen.
const SILENCE_MAX: Millis = 30 * MINUTE;
const SWEEP_INTERVAL: Millis = MINUTE;
const BOARDS_MAX: usize = 250_000;

struct Known {
    board: Board,
    /// When the GPU's latest points were stored.
    last_heard: Instant,
}

#[derive(Default)]
pub(super) struct Boards {
    known: HashMap<GpuId, Known>,
    exporters: Exporters,
    last_sweep: Instant,
}

/// The result of reading one request. Its boards replace the known ones only once it is on disk, so that a
/// retry is read anew.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) found: Vec<Yield>,
    /// The new state of each GPU, or `None` for a GPU that is to be forgotten.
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
    let in_series = found.series.iter().find_map(|series| territory.foreign_in(series));
    in_series
        .or_else(|| found.sightings.iter().find_map(|pod| territory.foreign_during(&pod.gpu, pod.span)))
        .or_else(|| found.facts.iter().find_map(of_incident))
}

/// The GPU for which a node's token must be refused the points of `gpu`, if there is one.
fn foreign_gpu(
    gpu: &GpuId,
    board: &Board,
    found: &Yield,
    territory: &Territory,
    caller: &Caller,
) -> Option<GpuId> {
    if let Some(foreign) = foreign_in(found, territory) {
        return Some(foreign);
    }
    let mut nodes = found.series.iter().filter_map(|series| series.node.as_ref());
    if nodes.any(|node| check_own(caller, node.as_str()).is_err()) {
        return Some(gpu.clone());
    }
    // Points that add nothing would still change what is remembered of the GPU.
    territory.foreign_during(gpu, Span::moment_before(board.latest()))
}

/// A new board for `gpu`, with the pods that are open on it or its instances, whether or not those ever
/// come again.
fn resumed(gpu: &GpuId, snapshot: &Snapshot) -> Answer<Board> {
    let mut board = Board::new(gpu.clone());
    for (device, row) in snapshot.book.open_pod_rows(gpu) {
        // Imports are left out, since they may go on after the pod has left.
        board.resume_pod(device, row, snapshot.streamed_until(device)?);
    }
    Ok(board)
}

/// Adds a GPU's points to its board. A device that is new to the board goes on from its stored samples.
fn add_points(board: &mut Board, series: &[Points], snapshot: &Snapshot, settings: &Settings) -> Answer<()> {
    for (source, points) in series {
        if let Some(device) = board.new_device(source)
            && let Some(stored) = snapshot.extent(device)?
        {
            board.resume(device, stored.end);
        }
        for (time, value) in points {
            board.add(source, *time, *value, settings);
        }
    }
    Ok(())
}

/// The time of the earliest point whose labels name a pod.
fn first_pod_time(series: &[Points], context: &Context) -> Option<Instant> {
    let with_pods = series.iter().filter(|(source, _)| context.names_pod(source));
    with_pods.flat_map(|(_, points)| points).map(|(time, _)| *time).min()
}

fn unread_pods_caveat(time: Instant) -> Caveat {
    let message = "Remote-write's labels name pods, which are not billed. Unless other allocations \
                   cover them, serve with --pods, and backfill with that too.";
    Caveat::daily(CaveatKind::LeftOut, "unread_pods", "labels", time, message.to_owned())
}

impl Reading {
    /// Ends the pods of a GPU that has gone silent, and marks the GPU to be forgotten.
    fn forget(&mut self, gpu: &GpuId, board: &Board, context: &Context) -> Answer<()> {
        let mut found = Yield::default();
        board.clone().take(context, true, &mut found)?;
        found.series.clear();
        self.found.push(found);
        self.boards.push((gpu.clone(), None));
        Ok(())
    }
}

impl Boards {
    /// Reads a request's points into copies of their GPUs' boards. Points that are refused go to `losses`.
    pub(super) fn read(
        &mut self,
        by_gpu: BTreeMap<GpuId, Vec<Points>>,
        snapshot: &Snapshot,
        caller: &Caller,
        settings: &Settings,
        losses: &mut Losses,
    ) -> Answer<Reading> {
        let now = snapshot.time;
        let territory = Territory::of(caller, &snapshot.book, now)?;

        // A node's token learns into a copy, or it could have other nodes' pods passed over as exporters.
        let mut own_exporters = territory.as_ref().map(|_| self.exporters.clone());
        let exporters = own_exporters.as_mut().unwrap_or(&mut self.exporters);
        for (source, _) in by_gpu.values().flatten() {
            exporters.learn_from(source);
        }
        let context = Context { settings, exporters, is_live: true };

        let mut reading = Reading::default();
        if now - self.last_sweep >= SWEEP_INTERVAL {
            self.last_sweep = now;
            for (gpu, known) in &self.known {
                if now - known.last_heard > SILENCE_MAX && !by_gpu.contains_key(gpu) {
                    reading.forget(gpu, &known.board, &context)?;
                }
            }
        }

        for (gpu, series) in by_gpu {
            let point_count = series.iter().map(|(_, points)| points.len()).sum();
            // A collector that has the GPU gets its pods from the kubelet.
            let has_collector = snapshot.book.registrations(&gpu).any(|registration| registration.live);
            let mut board = match self.known.get(&gpu) {
                Some(known) => known.board.clone(),
                None if has_collector && !settings.reads_pods => Board::new(gpu.clone()),
                None => resumed(&gpu, snapshot)?,
            };
            add_points(&mut board, &series, snapshot, settings)?;

            let mut found = Yield::default();
            if let Err(invalid) = board.take(&context, false, &mut found) {
                losses.refuse_as_bad(point_count, gpu.as_str(), board.latest().min(now), &invalid);
                continue;
            }
            if let Some(territory) = &territory
                && let Some(foreign) = foreign_gpu(&gpu, &board, &found, territory, caller)
            {
                losses.refuse(point_count, StatusCode::FORBIDDEN, territory.caveat(&foreign));
                continue;
            }
            if !has_collector
                && !settings.reads_pods
                && let Some(time) = first_pod_time(&series, &context)
            {
                found.facts.push(Fact::Caveat(unread_pods_caveat(time)));
            }

            losses.count(Fate::Recorded, point_count);
            reading.found.push(found);
            reading.boards.push((gpu, Some(board)));
        }
        Ok(reading)
    }

    /// Takes over the boards of a request that is on disk.
    pub(super) fn keep(&mut self, reading: Reading, now: Instant) {
        for (gpu, board) in reading.boards {
            match board {
                Some(board) if self.known.len() < BOARDS_MAX || self.known.contains_key(&gpu) => {
                    self.known.insert(gpu, Known { board, last_heard: now });
                }
                _ => {
                    self.known.remove(&gpu);
                }
            }
        }
    }
}
