//! A version of an allocation as bytes. What a filter needs comes first, so that most rows are skipped unread.

use std::str::FromStr;

use gpuledger_core::facts::{Allocation, CountDetails, Fact, FactName, Target};
use gpuledger_core::{Instant, Recorded, RowFilter, STILL_STANDING, SavedRow, Share, Span, Successor};
use gpuledger_samples::Position;
use prost::encoding::{decode_varint, encode_varint};

/// What a [`RowFilter`] looks at.
#[derive(Clone, Copy)]
pub(super) struct RowHeading {
    pub(super) span: Span,
    pub(super) entry: u64,
    pub(super) position: Position,
    pub(super) successor: Option<Successor>,
}

impl RowHeading {
    pub(super) fn replaced(&self) -> Position {
        self.successor.map_or(STILL_STANDING, |successor| successor.position)
    }

    fn is_taken_by(&self, filter: &RowFilter) -> bool {
        self.span.end >= filter.ends_from
            && self.span.start < filter.starts_before
            && self.entry >= filter.first_entry
            && filter.recorded.contains(&self.position)
            && filter.replaced.contains(&self.replaced())
    }
}

/// A letter for the kind of target, and its id.
pub(super) fn target_parts(target: &Target) -> (u8, &str) {
    match target {
        Target::Gpu(gpu) => (b'g', gpu.as_str()),
        Target::Node(node) => (b'n', node.as_str()),
        Target::Rack(rack) => (b'r', rack.as_str()),
        Target::Site(site) => (b's', site.as_str()),
        Target::Model(model) => (b'm', model.as_str()),
    }
}

pub(super) fn target_of(letter: u8, id: &str) -> Option<Target> {
    Some(match letter {
        b'g' => Target::Gpu(id.parse().ok()?),
        b'n' => Target::Node(id.parse().ok()?),
        b'r' => Target::Rack(id.parse().ok()?),
        b's' => Target::Site(id.parse().ok()?),
        b'm' => Target::Model(id.parse().ok()?),
        _ => return None,
    })
}

/// The row's end and entry are left out, since its key has them.
pub(super) fn encode_row(heading: &RowHeading, name: &FactName, row: &Allocation, bytes: &mut Vec<u8>) {
    // Every field is named, so that a new one cannot be forgotten.
    let Allocation {
        id,
        contract,
        target,
        span,
        share,
        kind,
        workload,
        billed_as,
        session,
        gpu_count,
        count_details,
        account,
        labels,
        requested,
        replaces,
    } = row;
    let CountDetails { gpu_type, mig_slices, job } = count_details.as_deref().cloned().unwrap_or_default();
    let (target_letter, target_id) = target_parts(target);
    let optional = |number: Option<u32>| number.map_or(0, |number| u64::from(number) + 1);

    let successor = heading.successor;
    let numbers = [
        span.start.millis().cast_unsigned(),
        heading.position.cast_unsigned(),
        successor.map_or(0, |successor| successor.position.cast_unsigned()),
        successor.map_or(0, |successor| successor.entry * 2 + u64::from(successor.is_own_withdrawal)),
        share.units().cast_unsigned(),
        optional(*gpu_count),
        optional(mig_slices),
        target_letter.into(),
        requested.map_or(0, |requested| requested.millis().cast_unsigned() + 1),
        labels.iter().count() as u64,
    ];
    // No id or model is empty, so an empty text stands for none.
    let texts = [
        name.as_str(),
        contract.as_str(),
        target_id,
        kind.as_str(),
        id.as_ref().map_or("", |id| id.as_str()),
        workload,
        billed_as.as_ref().map_or("", |model| model.as_str()),
        session.as_ref().map_or("", |id| id.as_str()),
        account,
        gpu_type.as_ref().map_or("", |model| model.as_str()),
        job.as_ref().map_or("", |id| id.as_str()),
        replaces.as_ref().map_or("", |id| id.as_str()),
    ];
    numbers.into_iter().for_each(|number| encode_varint(number, bytes));
    for text in texts.into_iter().chain(labels.iter().flat_map(|(key, value)| [key, value])) {
        encode_varint(text.len() as u64, bytes);
        bytes.extend_from_slice(text.as_bytes());
    }
}

/// The bytes of a row that are still to be read.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn number(&mut self) -> Option<u64> {
        decode_varint(&mut self.0).ok()
    }

    fn signed(&mut self) -> Option<i64> {
        self.number().map(u64::cast_signed)
    }

    fn optional_number(&mut self) -> Option<Option<u32>> {
        Some(self.number()?.checked_sub(1).map(|number| number as u32))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.number()? as usize;
        if length == 0 {
            return Some("");
        }
        std::str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn label(&mut self) -> Option<(String, String)> {
        Some((self.text()?.to_owned(), self.text()?.to_owned()))
    }

    fn optional<T: FromStr>(&mut self) -> Option<Option<T>> {
        match self.text()? {
            "" => Some(None),
            text => text.parse().ok().map(Some),
        }
    }
}

/// Adds the row to `rows` if `filter` takes it. `None` if the bytes are malformed.
pub(super) fn decode_row(
    end: Instant,
    entry: u64,
    bytes: &[u8],
    filter: &RowFilter,
    rows: &mut Vec<SavedRow>,
) -> Option<()> {
    let mut fields = Fields(bytes);
    let span = Span::new(Instant::EPOCH + fields.signed()?, end);
    let position = fields.signed()?;
    let replaced = fields.signed()?;
    let by = fields.number()?;
    let successor = (replaced > 0).then_some(Successor {
        position: replaced,
        entry: by / 2,
        is_own_withdrawal: by % 2 == 1,
    });
    if !(RowHeading { span, entry, position, successor }).is_taken_by(filter) {
        return Some(());
    }

    let before = rows.last().and_then(|before| match &before.recorded.fact {
        Fact::Allocation(row) => Some(row),
        _ => None,
    });
    let (name, row) = decode_details(fields, span, before)?;
    rows.push(SavedRow {
        recorded: Recorded { name, fact: Fact::Allocation(row), entry },
        position,
        successor,
    });
    Some(())
}

/// Shares the contract's id or the target's with the row `before`, which has the same owner.
fn decode_details(
    mut fields: Fields,
    span: Span,
    before: Option<&Allocation>,
) -> Option<(FactName, Allocation)> {
    let share = Share::from_units(fields.signed()?)?;
    let gpu_count = fields.optional_number()?;
    let mig_slices = fields.optional_number()?;
    let target_letter = fields.number()? as u8;
    let requested = fields.signed()?;
    let label_count = fields.number()?;

    let name = FactName::stored(fields.text()?);
    let contract = match (fields.text()?, before) {
        (id, Some(before)) if before.contract.as_str() == id => before.contract.clone(),
        (id, _) => id.parse().ok()?,
    };
    let target = match (fields.text()?, before) {
        (id, Some(before)) if target_parts(&before.target) == (target_letter, id) => before.target.clone(),
        (id, _) => target_of(target_letter, id)?,
    };
    let row = Allocation {
        contract,
        target,
        span,
        share,
        gpu_count,
        kind: fields.text()?.parse().ok()?,
        id: fields.optional()?,
        workload: fields.text()?.to_owned(),
        billed_as: fields.optional()?,
        session: fields.optional()?,
        account: fields.text()?.to_owned(),
        count_details: CountDetails { gpu_type: fields.optional()?, mig_slices, job: fields.optional()? }
            .boxed(),
        requested: (requested > 0).then(|| Instant::EPOCH + (requested - 1)),
        replaces: fields.optional()?,
        labels: (0..label_count).map(|_| fields.label()).collect::<Option<_>>()?,
    };
    Some((name, row))
}
