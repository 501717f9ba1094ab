//! Small writes that wait for the turn. Whoever gets it commits those of the others too, with one sync.

use std::collections::VecDeque;
use std::sync::mpsc::{SyncSender, TryRecvError, sync_channel};

use foldhash::HashSet;
use gpuledger_core::Instant;
use parking_lot::Mutex;

use crate::error::Result;
use crate::plan::{Write, Written};
use crate::storage::LONG_RECORD_COUNT;

pub(super) struct WaitingWrite {
    pub(super) write: Write,
    pub(super) now: Instant,
    pub(super) reply: SyncSender<Result<Written>>,
}

/// Each write in it has a thread that waits for its answer, which bounds its length.
#[derive(Default)]
pub(super) struct WriteQueue {
    waiting: Mutex<VecDeque<WaitingWrite>>,
    /// Held by the thread that commits a group.
    leading: Mutex<()>,
}

impl WriteQueue {
    /// Queues a small `write`, and returns its answer. `commit` must answer every write of the group that it is given, or
    /// the answer is `None`.
    pub(super) fn submit(
        &self,
        write: Write,
        now: Instant,
        commit: impl Fn(Vec<WaitingWrite>),
    ) -> Option<Result<Written>> {
        let (reply, answer) = sync_channel(1);
        self.waiting.lock().push_back(WaitingWrite { write, now, reply });
        let _leading = self.leading.lock();
        loop {
            match answer.try_recv() {
                Err(TryRecvError::Empty) => commit(self.next_group()),
                answered => return answered.ok(),
            }
        }
    }

    /// The oldest writes, for as long as they are few and no two have the same request id.
    fn next_group(&self) -> Vec<WaitingWrite> {
        let mut waiting = self.waiting.lock();
        let mut ids = HashSet::default();
        let mut change_count = 0;
        let fits = |next: &&WaitingWrite| {
            let Write { changes, reports, request_id, .. } = &next.write;
            change_count += changes.len() + reports.len();
            change_count < LONG_RECORD_COUNT && (request_id.is_empty() || ids.insert(request_id.clone()))
        };
        let length = waiting.iter().take_while(fits).count();
        waiting.drain(..length).collect()
    }
}
