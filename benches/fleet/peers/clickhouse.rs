//! ClickHouse, as `chdb` runs it. `clickhouse.py` holds the schema and the queries.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::Instant;

use super::{Loaded, installed};
use crate::books::Allocation;
use crate::server::output_of;

/// In RowBinary. A sample's contract is 1 + that of the allocation in which it starts, or 0.
pub(crate) fn write_rows(
    path: &Path,
    gpus: impl Iterator<Item = Vec<v1::Sample>>,
    allocations: &[Allocation],
) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    for (gpu, samples) in gpus.enumerate() {
        let mut own = allocations.iter().filter(|it| it.gpu == gpu).peekable();
        for it in samples {
            let start = Instant::EPOCH + it.start_time_ms;
            while own.next_if(|allocation| allocation.span.end <= start).is_some() {}
            let contract = own.peek().filter(|it| it.span.contains(start)).map_or(0, |it| it.contract + 1);
            file.write_all(&it.start_time_ms.to_le_bytes())?;
            file.write_all(
                [gpu as i32, it.duration_ms as i32, it.energy_joules() as i32, it.memory_used_mib()]
                    .map(i32::to_le_bytes)
                    .as_flattened(),
            )?;
            file.write_all(
                [it.utilization_basis_points() as u16, contract as u16].map(u16::to_le_bytes).as_flattened(),
            )?;
        }
    }
    Ok(file.flush()?)
}

fn script(task: &str, folder: &Path, files: &[&Path]) -> Result<String> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/fleet/peers/clickhouse.py");
    output_of(
        Command::new(installed("CHDB_PYTHON")?)
            .arg(script)
            .arg(task)
            .arg(folder.join("clickhouse"))
            .args(files),
    )
}

/// With the codec that makes each column smallest.
pub(crate) fn smallest(folder: &Path, rows: &Path) -> Result<Loaded> {
    let (version, seconds, bytes): (String, f64, u64) =
        serde_json::from_str(&script("smallest", folder, &[rows])?)?;
    println!("ClickHouse {version}");
    Ok(Loaded { time: Duration::from_secs_f64(seconds), bytes })
}

/// For each way of summing active hours by contract: its name, milliseconds and total.
pub(crate) fn sums(
    folder: &Path,
    rows: &Path,
    allocations: &[Allocation],
) -> Result<Vec<(String, f64, f64)>> {
    let line = |it: &Allocation| {
        format!("{},{},{},{}\n", it.gpu, it.span.start.millis(), it.span.end.millis(), it.contract + 1)
    };
    let path = folder.join("held.csv");
    std::fs::write(&path, allocations.iter().map(line).collect::<String>())?;
    Ok(serde_json::from_str(&script("sums", folder, &[rows, &path])?)?)
}
