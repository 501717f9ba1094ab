//! A bundle's samples as telemetry. Only one GPU's samples are in memory at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::store::{GpuInputs, Piece};
use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, News, Sample, Span, SpanSet, Telemetry, TelemetryError, Totals};
use gpuledger_ledger::{PieceReader, read_spans};
use prost::Message;

use crate::manifest::{Folder, SAMPLES};
use crate::{Error, Result, ensure, unreadable};

const PIECE_BYTES_MAX: usize = 64 << 20;

type Answer<T> = std::result::Result<T, TelemetryError>;

/// What the list of inputs says of one GPU.
struct Listed {
    /// Where the GPU's pieces begin in the file.
    offset: u64,
    sha256: Vec<u8>,
    spans: SpanSet,
    extent: Option<Span>,
    news: Vec<News>,
}

pub(crate) struct Samples {
    file: RefCell<BufReader<File>>,
    gpus: BTreeMap<GpuId, Listed>,
    pub(crate) count: u64,
}

/// `None` at the end of the file, and for a piece that cannot be read.
fn next_piece(file: &mut BufReader<File>) -> Option<Piece> {
    // The length comes first, as a varint: up to ten bytes, of which the last has its high bit clear.
    let mut prefix = Vec::new();
    for byte in file.bytes().take(10) {
        prefix.push(byte.ok()?);
        if prefix.last()? & 0x80 == 0 {
            break;
        }
    }
    let length = prost::decode_length_delimiter(prefix.as_slice()).ok()?;
    if length > PIECE_BYTES_MAX {
        return None;
    }
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes).ok()?;
    Piece::decode(bytes.as_slice()).ok()
}

/// Reads one GPU's samples, and checks them against `sha256`. It leaves `file` at the next GPU's pieces.
fn read_gpu(file: &mut BufReader<File>, gpu: &GpuId, sha256: &[u8]) -> Result<Vec<Sample>> {
    let wrong = || {
        Error::Failed(format!(
            "the samples of {gpu} in {SAMPLES} are not those that the statement was closed on"
        ))
    };
    let mut reader = PieceReader::default();
    let mut samples = Vec::new();
    loop {
        let offset = file.stream_position().map_err(unreadable(SAMPLES))?;
        let Some(piece) = next_piece(file).filter(|piece| piece.gpu == gpu.as_str()) else {
            file.seek(SeekFrom::Start(offset)).map_err(unreadable(SAMPLES))?;
            return if reader.matches(sha256) { Ok(samples) } else { Err(wrong()) };
        };
        samples.extend(piece.content.and_then(|content| reader.read(&content)).ok_or_else(wrong)?);
    }
}

fn listed(given: &GpuInputs, offset: u64) -> Option<(GpuId, Listed)> {
    let mut news = Vec::new();
    for alike in &given.news {
        let import: Option<FactName> = optional("", &alike.import).ok()?;
        news.extend(read_spans(&alike.span_steps)?.iter().map(|span| News { span, import: import.clone() }));
    }
    let spans = read_spans(&given.span_steps)?;
    let extent = read_spans(&given.extent_steps)?.hull();
    let gpu = parsed("", &given.gpu).ok()?;
    Some((gpu, Listed { offset, sha256: given.samples_sha256.clone(), spans, extent, news }))
}

impl Samples {
    /// Checks that the file holds the samples of `inputs`, and no others.
    pub(crate) fn open(folder: Folder, inputs: &[GpuInputs]) -> Result<Self> {
        let mut file = folder.open(SAMPLES)?;
        let mut gpus = BTreeMap::new();
        let mut count = 0;
        for given in inputs {
            let offset = file.stream_position().map_err(unreadable(SAMPLES))?;
            let (gpu, listed) = listed(given, offset)
                .ok_or("a GPU's times are malformed")
                .map_err(unreadable("the list of inputs"))?;
            count += read_gpu(&mut file, &gpu, &listed.sha256)?.len() as u64;
            gpus.insert(gpu, listed);
        }
        let is_all_read = file.fill_buf().map_err(unreadable(SAMPLES))?.is_empty();
        ensure(is_all_read, || format!("{SAMPLES} holds more than the statement was closed on"))?;
        Ok(Self { file: RefCell::new(file), gpus, count })
    }

    pub(crate) fn gpus(&self) -> impl Iterator<Item = &GpuId> {
        self.gpus.keys()
    }

    /// All of the GPU's samples. It fails unless the list of inputs covers each span in `needed`.
    pub(crate) fn of(&self, gpu: &GpuId, mut needed: impl Iterator<Item = Span>) -> Answer<Vec<Sample>> {
        let listed = self.gpus.get(gpu);
        if let Some(Span { start, end }) =
            needed.find(|span| listed.is_none_or(|listed| !listed.spans.encloses(*span)))
        {
            return Err(TelemetryError::Damaged(format!(
                "the statement needs the samples of {gpu} from {start} to {end}, and its list of inputs leaves them out"
            )));
        }
        let read = |listed: &Listed| {
            let mut file = self.file.borrow_mut();
            file.seek(SeekFrom::Start(listed.offset)).map_err(unreadable(SAMPLES))?;
            read_gpu(&mut file, gpu, &listed.sha256)
        };
        listed.map_or(Ok(Vec::new()), read).map_err(|error| TelemetryError::Damaged(error.to_string()))
    }
}

impl Telemetry for Samples {
    fn totals(&self, gpu: &GpuId, spans: &[Span]) -> Answer<Vec<Totals>> {
        let mut totals = vec![Totals::default(); spans.len()];
        Totals::accumulate(&self.of(gpu, spans.iter().copied())?, spans, &mut totals);
        Ok(totals)
    }

    fn extent(&self, gpu: &GpuId) -> Answer<Option<Span>> {
        Ok(self.gpus.get(gpu).and_then(|listed| listed.extent))
    }

    fn observed(&self, gpu: &GpuId, within: &SpanSet) -> Answer<Vec<Span>> {
        let samples = self.of(gpu, within.iter())?;
        Ok(samples.iter().filter(|sample| sample.utilization.is_some()).map(|sample| sample.span).collect())
    }

    fn news(&self, gpu: &GpuId, _: i64, _: &BTreeSet<FactName>) -> Answer<Vec<News>> {
        Ok(self.gpus.get(gpu).map(|listed| listed.news.clone()).unwrap_or_default())
    }
}
