//! Logs of `nvidia-smi --query-gpu=... --format=csv`.

use std::collections::BTreeMap;

use gpuledger_core::{Device, GpuId, Instant, Invalid, MINUTE, Millis, NodeId, Series};

use super::readings::{Reading, Readings};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics, Item};
use crate::tables::{Row, SERIES_SAMPLES_MAX, Scale, Table, WAITING_MAX, is_no_value};

/// The remedy for a log that cannot be read.
pub(crate) const QUERY_GPU: &str =
    "log with nvidia-smi --query-gpu=timestamp,uuid,name,utilization.gpu,memory.used --format=csv -l 1";
/// Without a UUID, the first of these that a row has tells a node's GPUs apart.
const PLACES: [&str; 3] = ["index", "pci.bus_id", "serial"];
/// How many lines a note on short rows lists.
const SHORT_LINES_SHOWN: usize = 5;

/// One GPU's part of a log.
struct GpuLog {
    /// The GPU, its node and its product, with no samples.
    description: Series,
    readings: Readings,
    last_row: Option<LastRow>,
    row_count: i64,
}

#[derive(Clone, Copy)]
struct LastRow {
    time: Instant,
    gap_before: Millis,
}

struct Log<'a> {
    options: &'a Options,
    label: &'a str,
    has_times: bool,
    /// Whether anything in a row says which GPU it is.
    has_identity: bool,
    gpus: BTreeMap<GpuId, GpuLog>,
    scale: Scale,
    is_named_after_file: bool,
    /// Whether a GPU had different readings with the same time.
    has_conflicts: bool,
    sample_count: usize,
}

pub(crate) fn read_nvidia_smi(
    table: &mut Table,
    label: &str,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let options = table.options;
    let layout = table.layout.clone();
    if layout.column("pid").is_some() {
        let problem = "this log is of processes, whose utilization is an average over each one's life";
        return Err(Diagnostic::new(layout.line, problem, QUERY_GPU));
    }
    let has_times = layout.column("timestamp").is_some();
    if !has_times && (options.start.is_none() || options.interval.is_none()) {
        let remedy =
            "say when it began and how often it polled, such as --start 2026-06-01T08:00:00Z --interval 1s";
        return Err(Diagnostic::new(layout.line, "the log has no timestamp column", remedy));
    }

    let has_identity = PLACES.iter().chain(&["gpu"]).any(|column| layout.column(column).is_some());
    let mut log = Log {
        options,
        label,
        has_times,
        has_identity,
        gpus: BTreeMap::new(),
        scale: Scale::default(),
        is_named_after_file: false,
        has_conflicts: false,
        sample_count: 0,
    };
    let mut row_count = 0;
    let mut short_lines = Vec::new();
    table.each_row(diagnostics, |row, diagnostics| {
        // nvidia-smi prints its errors among the rows, and a log that was stopped ends mid-row.
        if row.is_short {
            diagnostics.tally.leave_out("not whole rows");
            // One more than is shown is kept, to tell whether there are more.
            if short_lines.len() <= SHORT_LINES_SHOWN {
                short_lines.push(row.line);
            }
            return Ok(());
        }
        log.add(row)?;
        row_count += 1;
        if row_count % WAITING_MAX == 0 {
            log.flush(false, diagnostics)?;
        }
        Ok(())
    })?;
    if diagnostics.has_failed() {
        return Ok(());
    }

    log.flush(true, diagnostics).map_err(|invalid| Diagnostic { line: 0, invalid })?;
    if let Some(line) = short_lines.first() {
        if row_count == 0 {
            return Err(Diagnostic::new(
                *line,
                "every row has fewer cells than there are columns",
                "check the header or --columns",
            ));
        }
        note_short_lines(&short_lines, diagnostics);
    }
    log.finish(diagnostics)
}

fn note_short_lines(short_lines: &[u64], diagnostics: &mut Diagnostics) {
    let lines: Vec<String> = short_lines.iter().take(SHORT_LINES_SHOWN).map(u64::to_string).collect();
    let more = if short_lines.len() > lines.len() { " and more" } else { "" };
    diagnostics.note(format!("passed over lines that are not whole rows: {}{more}", lines.join(", ")));
}

impl Log<'_> {
    /// The row's GPU and node. A GPU with no UUID is called `NODE:PLACE`.
    fn identify(&mut self, row: &Row) -> Result<(GpuId, Option<NodeId>), Invalid> {
        let value_in =
            |column: &str| Some(row.text(column)).filter(|text| !is_no_value(text) && !text.starts_with('['));
        let node = row.optional("node")?.or_else(|| self.options.node.clone());
        // A script's own "gpu" column usually holds the index.
        let (place, uuid) = match value_in("gpu") {
            Some(index) if index.bytes().all(|byte| byte.is_ascii_digit()) => (Some(index), None),
            uuid => (PLACES.iter().find_map(|column| value_in(column)), uuid),
        };
        if let Some(uuid) = uuid {
            return Ok((uuid.parse().map_err(|invalid: Invalid| invalid.at("uuid"))?, node));
        }

        self.is_named_after_file |= node.is_none();
        let node: NodeId = match node {
            Some(node) => node,
            None => self.label.trim().parse().map_err(|invalid: Invalid| invalid.at("--node"))?,
        };
        Ok((format!("{node}:{}", place.as_deref().unwrap_or("0")).parse()?, Some(node)))
    }

    fn add(&mut self, row: &Row) -> Result<(), Invalid> {
        let (gpu, node) = self.identify(row)?;
        let logged = self.gpus.entry(gpu.clone()).or_insert_with(|| GpuLog {
            description: Series { gpu, node, device: Device::default(), samples: Vec::new() },
            readings: Readings::new(self.options.interval),
            last_row: None,
            row_count: 0,
        });
        if logged.description.device.product_name.is_none() && !row.text("name").starts_with('[') {
            logged.description.device.product_name = row.optional("name")?;
        }

        logged.row_count += 1;
        let time = match self.options.start.zip(self.options.interval).filter(|_| !self.has_times) {
            Some((start, interval)) => Instant::from_millis(
                interval.saturating_mul(logged.row_count).saturating_add(start.millis()),
            )?,
            None => logged.run_forward(row.instants("timestamp")?),
        };
        let utilization = row.percentage("utilization")?;
        self.scale.see(utilization);
        logged.readings.waiting.push(Reading {
            time,
            utilization,
            memory_used_mib: row.quantity("memory_used_mib", "MiB")?,
        });
        Ok(())
    }

    fn flush(&mut self, is_last: bool, diagnostics: &mut Diagnostics) -> Result<(), Invalid> {
        for logged in self.gpus.values_mut() {
            let (repeat_count, conflict_count) = logged.readings.repeats();
            self.has_conflicts |= conflict_count > 0;
            let shares_times = conflict_count > 0 && repeat_count * 2 >= logged.readings.waiting.len();
            if !self.has_identity && (shares_times || comes_in_bursts(&logged.readings.gaps())) {
                let problem =
                    "the rows come in bursts, as from several GPUs, but no column says which GPU a row is";
                return Err(Invalid::new(
                    problem,
                    "log again with uuid or index in --query-gpu, or name that column in --columns",
                ));
            }
            for samples in logged.readings.take_samples(is_last).chunks(SERIES_SAMPLES_MAX) {
                self.sample_count += samples.len();
                diagnostics
                    .emit(Item::Series(Series { samples: samples.to_vec(), ..logged.description.clone() }));
            }
        }
        Ok(())
    }

    fn finish(self, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
        let single_count = self.gpus.values().filter(|logged| !logged.readings.waiting.is_empty()).count();
        let remedy = "say how long a reading stands for, such as --interval 10s";
        if single_count > 0 && self.sample_count == 0 {
            return Err(Diagnostic::new(0, "the log holds a single poll, which covers no time", remedy));
        } else if single_count > 0 {
            diagnostics
                .note(format!("GPUs with a single reading, which covers no time: {single_count}; {remedy}"));
        }
        if self.has_times {
            diagnostics.note_zone(&self.options.zone);
        }
        if self.has_conflicts {
            diagnostics.note("a GPU has different readings with the same time, and the first stands; has a spreadsheet cut the seconds off?");
        }
        if self.is_named_after_file {
            diagnostics.note(format!(
                "the log has no UUIDs, so its node is called {:?}; --node changes that",
                self.label
            ));
        }
        self.scale.warn(diagnostics);
        Ok(())
    }
}

impl GpuLog {
    /// Of the two instants that a time in a repeated hour may mean, picks the one that keeps the log running
    /// forward.
    fn run_forward(&mut self, [first, second]: [Instant; 2]) -> Instant {
        // The same stamp twice is a repeated row, unless the log polls about once an hour.
        let has_passed =
            |last: LastRow| first < last.time || (first == last.time && last.gap_before >= 30 * MINUTE);
        let time = if self.last_row.is_some_and(has_passed) { second } else { first };
        let gap_before = self.last_row.map_or(0, |last| time - last.time);
        self.last_row = Some(LastRow { time, gap_before });
        time
    }
}

/// Whether the sorted `gaps` look like those of several GPUs, since nvidia-smi stamps the GPUs of one poll
/// milliseconds apart.
fn comes_in_bursts(gaps: &[Millis]) -> bool {
    const WITHIN_POLL: Millis = 100;
    let Some(short) = gaps.get(gaps.len() * 2 / 5) else { return false };
    let Some(long) = gaps.get(gaps.len() * 19 / 20) else { return false };
    *short <= WITHIN_POLL && short * 10 < *long
}
