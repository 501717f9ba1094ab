//! The long answers: evidence bundles, samples and backups.

use std::collections::BTreeSet;
use std::io::Read;

use gpuledger_api::clock;
use gpuledger_api::fields::{instant, parsed};
use gpuledger_api::v1::export_backup_response::Part;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Fact, Kind};
use gpuledger_core::{GpuId, Period, Span, counted_times};
use gpuledger_ledger::{Ledger, Snapshot};
use tonic::Status;

use crate::access::{Caller, OVERSEERS, READERS, STAFF, check_contract, check_number};
use crate::failure::{Answer, Failure};
use crate::lookup::{contract, find_statement, snapshot};
use crate::rpc::call::Rpc;
use crate::streams::{Export, Sink};

const PART_BYTES_MAX: usize = 1 << 20;

const PART_SAMPLES_MAX: usize = 10_000;

impl Rpc for v1::ExportBundleRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        check_contract(&self.contract, caller)?;
        check_number(self.number, ledger, caller)
    }
}

impl Export for v1::ExportBundleRequest {
    type Part = v1::ExportBundleResponse;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()> {
        let number = bundled_number(&snapshot(ledger, None)?, self)?;

        // A failure to send is kept here, since the bundle's own error would lose its status code.
        let mut sent = Ok(());
        let exported = gpuledger_bundle::export(ledger, number, clock::now(), &mut |file, bytes| {
            sent = send_file(file, &bytes, send);
            match &sent {
                Ok(()) => Ok(()),
                Err(failure) => Err(gpuledger_bundle::Error::Failed(failure.to_string())),
            }
        });
        sent?;
        Ok(exported?)
    }
}

/// The number of the closed statement that `request` names.
fn bundled_number(snapshot: &Snapshot, request: v1::ExportBundleRequest) -> Answer<i64> {
    let v1::ExportBundleRequest { contract: id, period, number } = request;
    if number != 0 {
        let asked = v1::GetStatementRequest { contract: id, period, number, ..Default::default() };
        return Ok(find_statement(snapshot, &asked)?.number());
    }
    let id = &contract(snapshot, &id)?.id;
    let period: Period = parsed("period", &period)?;
    let still_open =
        || Failure::NotFound(format!("{id} has no closed statement for {period}; close the period first"));
    snapshot.book.closed_number(id, period).ok_or_else(still_open)
}

/// Sends some of a bundle's file in parts. With no bytes, one empty part still names the file.
fn send_file(file: &str, bytes: &[u8], send: Sink<v1::ExportBundleResponse>) -> Answer<()> {
    if bytes.is_empty() {
        return send(v1::ExportBundleResponse { file: file.to_owned(), content: Vec::new() });
    }
    for part in bytes.chunks(PART_BYTES_MAX) {
        send(v1::ExportBundleResponse { file: file.to_owned(), content: part.to_vec() })?;
    }
    Ok(())
}

impl Rpc for v1::ExportSamplesRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Export for v1::ExportSamplesRequest {
    type Part = v1::ExportSamplesResponse;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()> {
        let span = Span::new(instant("start_time", self.start_time)?, instant("end_time", self.end_time)?);
        span.check_order()?;
        let snapshot = snapshot(ledger, self.as_of)?;
        let instances = snapshot.book.of_kind(Kind::Instance).filter_map(|recorded| match &recorded.fact {
            Fact::Instance(instance) => Some(&instance.id),
            _ => None,
        });
        let devices: BTreeSet<&GpuId> = snapshot.book.gpus().chain(instances).collect();

        for gpu in devices {
            snapshot.samples(gpu, span, |samples| {
                let counted = counted_times(&samples, span);
                for (samples, counted) in
                    samples.chunks(PART_SAMPLES_MAX).zip(counted.chunks(PART_SAMPLES_MAX))
                {
                    send(v1::ExportSamplesResponse {
                        gpu: gpu.to_string(),
                        samples: samples.iter().map(Into::into).collect(),
                        counted_ms: counted.to_vec(),
                    })?;
                }
                Answer::Ok(())
            })?;
        }
        Ok(())
    }
}

impl Rpc for v1::ExportBackupRequest {
    const ROLES: &[Role] = OVERSEERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Export for v1::ExportBackupRequest {
    type Part = v1::ExportBackupResponse;
    const IS_BACKUP: bool = true;

    fn export(self, ledger: &Ledger, send: Sink<Self::Part>) -> Answer<()> {
        let (outline, mut content) = ledger.export_backup(&self, clock::now())?;
        send(v1::ExportBackupResponse { part: Some(Part::Outline(outline)) })?;
        loop {
            let mut bytes = vec![0; PART_BYTES_MAX];
            let length = content.read(&mut bytes).map_err(|error| Status::unavailable(error.to_string()))?;
            if length == 0 {
                return Ok(());
            }
            bytes.truncate(length);
            send(v1::ExportBackupResponse { part: Some(Part::Content(bytes)) })?;
        }
    }
}
