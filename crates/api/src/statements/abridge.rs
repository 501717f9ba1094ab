//! Keeps a statement within the 4 MB that a gRPC client takes by default.
//!
//! A closed statement is recomputed and compared, so these limits are part of the rules from version 3.

use prost::Message;

use crate::v1;

/// The lines' lists are cut once they take more than this together.
const DETAIL_BYTES_MAX: usize = 2_000_000;
const NAMES_KEPT: usize = 100;
const UNITS_KEPT: usize = 1000;
const INCIDENTS_KEPT_PER_UNIT: usize = 5;

fn detail_size(line: &v1::Line) -> usize {
    let names = line.facts.iter().chain(&line.incidents).map(Message::encoded_len);
    names.chain(line.sla_units.iter().map(Message::encoded_len)).sum()
}

pub(super) fn abridge(lines: &mut [v1::Line]) {
    if lines.iter().map(detail_size).sum::<usize>() <= DETAIL_BYTES_MAX {
        return;
    }
    for line in lines {
        let whole_size = detail_size(line);
        line.facts.truncate(NAMES_KEPT);
        line.incidents.truncate(NAMES_KEPT);
        line.sla_units.truncate(UNITS_KEPT);
        for unit in &mut line.sla_units {
            unit.incidents.truncate(INCIDENTS_KEPT_PER_UNIT);
            unit.continued_by.truncate(INCIDENTS_KEPT_PER_UNIT);
        }
        line.abridged = detail_size(line) < whole_size;
    }
}
