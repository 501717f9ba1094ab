//! Adds the journal's next frames to a saved history. The result depends on nothing but the journal.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use gpuledger_core::facts::{Allocation, Change, Fact, FactName, Kind, Target};
use gpuledger_core::{ContractId, Successor};
use gpuledger_frames::{Frame, create_folder};
use gpuledger_samples::Tick;

use super::files::Files;
use super::lookups::{push_closed, push_footprint, push_version};
use super::residents::{StatementStub, push_record, push_statement, push_tile_root};
use super::rows::RowHeading;
use super::shelves::{ShelfChanges, replaced_shelf, standing_shelf};
use super::tiles::{TILE_LENGTH, pack_leaves, tree_of};
use crate::error::Result;
use crate::journal::{JournalFile, Leaf, Location, Record, VersionLocation};
use crate::tables::Pairs;

/// Tables are written after about this much of the journal, which bounds the memory that a long one takes.
const STEP_BYTES: u64 = 64 << 20;

/// Each new request's id, and where its record is.
pub(super) type Requests = Vec<(String, Location)>;

/// `files` with the whole frames that end by `journal_length`. No manifest lists the new tables yet.
pub(super) fn extended(
    folder: &Path,
    journal: &JournalFile,
    mut files: Files,
    journal_length: u64,
) -> Result<(Files, Requests)> {
    create_folder(folder)?;
    let mut requests = Vec::new();
    let mut frames = journal.frames(files.reach.journal_length()..journal_length)?;
    let mut is_at_end = false;
    while !is_at_end {
        let step_end = frames.offset() + STEP_BYTES;
        let mut step = Step::new(journal, &mut files, &mut requests);
        while frames.offset() < step_end && !is_at_end {
            match frames.next_frame()? {
                Some(frame) => step.add_frame(&frame)?,
                None => is_at_end = true,
            }
        }
        step.write(folder)?;
    }
    Ok((files, requests))
}

/// What some frames add, until it is written.
struct Step<'a> {
    journal: &'a JournalFile,
    files: &'a mut Files,
    requests: &'a mut Requests,
    shelves: BTreeMap<i64, ShelfChanges>,
    names: Pairs,
    contracts: Pairs,
    residents: Pairs,
    tiles: Pairs,
    /// The last version of each allocation in these frames.
    latest: HashMap<FactName, VersionLocation>,
    footprints: HashSet<(ContractId, Option<Target>)>,
}

impl<'a> Step<'a> {
    fn new(journal: &'a JournalFile, files: &'a mut Files, requests: &'a mut Requests) -> Self {
        Self {
            journal,
            files,
            requests,
            shelves: BTreeMap::new(),
            names: Pairs::default(),
            contracts: Pairs::default(),
            residents: Pairs::default(),
            tiles: Pairs::default(),
            latest: HashMap::default(),
            footprints: HashSet::default(),
        }
    }

    fn add_frame(&mut self, frame: &Frame) -> Result<()> {
        let first_entry = self.files.reach.entry_count;
        let mut statements = Vec::new();
        for stored in self.journal.records(frame) {
            let stored = stored?;
            stored.leaves(frame).for_each(|leaf| self.add_leaf(leaf));
            let entry = self.files.reach.entry_count - 1;
            let location = stored.location;

            let is_resident = match &stored.record {
                Record::Reserved => continue,
                Record::Change(change) => {
                    let version = VersionLocation { location, position: stored.tick.position, entry };
                    push_version(&mut self.names, &change.name, &version);
                    let is_allocation = change.name.is(Kind::Allocation);
                    if is_allocation {
                        self.add_allocation(change, version, stored.tick)?;
                    }
                    !is_allocation
                }
                Record::Statement(closed) => {
                    push_closed(
                        &mut self.contracts,
                        &closed.figures.contract,
                        closed.figures.number,
                        location,
                    );
                    statements.push((entry, StatementStub::new(closed, &stored)));
                    false
                }
                Record::Request(request) => {
                    self.requests.push((request.request_id.clone(), location));
                    self.files.reach.last_request = Some(location);
                    false
                }
                Record::Inputs(_) | Record::Events(_) => false,
                Record::Segment(_) | Record::KeyNote(_) | Record::Admin(_) => true,
            };
            if is_resident {
                push_record(&mut self.residents, entry, location.offset, stored.bytes(frame));
            }
            self.files.reach.position = stored.tick.position;
        }

        // A close has its frame to itself.
        let close = first_entry..self.files.reach.entry_count;
        for (entry, stub) in statements {
            push_statement(&mut self.residents, entry, stub, &close);
        }
        self.files.reach.last_frame = Some(Location::of(frame));
        Ok(())
    }

    fn add_leaf(&mut self, leaf: Leaf) {
        let Files { reach, edge, .. } = self.files;
        let entry = reach.entry_count;
        reach.entry_count += 1;
        edge.push(leaf);
        if edge.len() == TILE_LENGTH
            && let Some(root) = tree_of(&*edge).root(TILE_LENGTH as u64)
        {
            self.tiles.push(&[&(entry / TILE_LENGTH as u64).to_be_bytes()], &pack_leaves(edge));
            push_tile_root(&mut self.residents, entry, &root);
            edge.clear();
        }
    }

    fn add_allocation(&mut self, change: &Change, version: VersionLocation, tick: Tick) -> Result<()> {
        let earlier = match self.latest.insert(change.name.clone(), version) {
            None => self.files.versions(&change.name)?.pop(),
            in_this_step => in_this_step,
        };
        if let Some(earlier) = earlier {
            self.retire(earlier, change, version, tick)?;
        }

        if let Some(Fact::Allocation(row)) = change.standing() {
            let heading =
                RowHeading { span: row.span, entry: version.entry, position: tick.position, successor: None };
            let shelf = standing_shelf(row.span.end, tick.recorded);
            self.shelves.entry(shelf).or_default().add(&heading, &change.name, row);
            self.add_footprint(row, tick);
        }
        Ok(())
    }

    /// Moves the `earlier` version to the shelf of those that were replaced, if it stood until `change`.
    fn retire(
        &mut self,
        earlier: VersionLocation,
        change: &Change,
        version: VersionLocation,
        tick: Tick,
    ) -> Result<()> {
        let old = self.journal.version(earlier.location)?;
        let Some(fact @ Fact::Allocation(row)) = old.change.standing() else { return Ok(()) };
        self.shelves
            .entry(standing_shelf(row.span.end, old.recorded))
            .or_default()
            .removed
            .insert(earlier.entry);

        let is_own_withdrawal = Change::is_own_withdrawal(change.void, change.fact.as_ref(), Some(fact));
        let successor = Some(Successor { position: tick.position, entry: version.entry, is_own_withdrawal });
        let heading =
            RowHeading { span: row.span, entry: earlier.entry, position: earlier.position, successor };
        self.shelves.entry(replaced_shelf(tick.recorded)).or_default().add(&heading, &change.name, row);
        Ok(())
    }

    fn add_footprint(&mut self, row: &Allocation, tick: Tick) {
        let session = row.session.is_some().then_some(None);
        for target in session.into_iter().chain([Some(&row.target)]) {
            if self.footprints.insert((row.contract.clone(), target.cloned())) {
                push_footprint(&mut self.contracts, &row.contract, target, tick.position);
            }
        }
    }

    fn write(self, folder: &Path) -> Result<()> {
        let Self { files, shelves, names, contracts, residents, tiles, latest, footprints, .. } = self;
        drop((latest, footprints));
        for (number, changes) in shelves {
            let shelf = changes.apply(folder, files.shelves.remove(&number))?;
            files.shelves.insert(number, shelf);
        }
        files.names.add(folder, names)?;
        files.contracts.add(folder, contracts)?;
        files.residents.add(folder, residents)?;
        files.tiles.add(folder, tiles)
    }
}
