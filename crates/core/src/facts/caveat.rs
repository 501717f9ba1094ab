//! What a data source left out or guessed, where that could change a bill.

use super::keyword::keyword_enum;
use crate::values::{DAY, FactId, Instant, Span, id_part};

const MESSAGE_BYTES_MAX: usize = 1000;

keyword_enum! {
    CaveatKind, "a kind of caveat" {
        LeftOut = "left_out",
        Guessed = "guessed",
    }
}

/// A caveat changes no figure. It shows in the audit, and at the close of each period that its span reaches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caveat {
    /// What the caveat is about, such as one run of a job. The id and the topic make up the fact's name.
    pub id: FactId,
    /// Caveats with one topic and contract are one finding.
    pub topic: FactId,
    pub kind: CaveatKind,
    pub span: Span,
    /// The account from which the caveat's contract is found. May be empty.
    pub account: String,
    /// How many GPUs are at stake over its span; 0 if that is not known.
    pub gpu_count: u32,
    /// What happened, and what to do about it.
    pub message: String,
}

impl Caveat {
    /// `key` is any text that tells the caveat apart from the others of its topic.
    pub fn new(kind: CaveatKind, topic: &str, key: &str, span: Span, mut message: String) -> Self {
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
        Self {
            id: FactId::made_up(&id_part(key)),
            topic: FactId::made_up(&id_part(topic)),
            kind,
            span,
            account: String::new(),
            gpu_count: 0,
            message,
        }
    }

    /// A caveat about a live source, from `time` to the end of that day in UTC. Its id holds the day, so the
    /// ledger keeps one a day however often the trouble is reported.
    pub fn daily(kind: CaveatKind, topic: &str, key: &str, time: Instant, message: String) -> Self {
        let day = time.millis() / DAY;
        let span = Span::new(time, Instant::EPOCH + (day + 1) * DAY);
        Self {
            id: FactId::made_up(&format!("{}.{day}", id_part(key))),
            ..Self::new(kind, topic, key, span, message)
        }
    }
}
