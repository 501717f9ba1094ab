//! How long jobs waited, beside the GPUs that stood free meanwhile.

use gpuledger_api::v1;
use gpuledger_core::exact::Exact;
use gpuledger_core::reconcile::utilization::Queue;

use crate::books::Books;
use crate::measure::{HOURS, figure, in_hours, plain, quotient};

/// `None` if no allocation waited.
pub(super) fn queues(books: &Books) -> Option<v1::Queues> {
    let hours = |hours: &Exact| figure(plain(hours.clone()), HOURS, "");
    let row = |queue: &Queue| {
        let queued_hours = in_hours(queue.queued.iter().map(|span| span.length()).sum());
        v1::Queue {
            model: queue.model.to_string(),
            job_gpus: queue.job_gpus,
            job_count: queue.job_count as i64,
            waited: hours(&queue.waited),
            waited_with_room: hours(&queue.waited_with_room),
            free: hours(&queue.free),
            mean_free: quotient(plain(queue.free.clone()), plain(queued_hours), "GPUs", ""),
        }
    };
    let queues = &books.survey.queues;
    (!queues.is_empty()).then(|| v1::Queues { queues: queues.iter().map(row).collect() })
}
