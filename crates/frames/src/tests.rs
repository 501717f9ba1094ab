//! Tests that torn writes are dropped, that damage is reported, and that a folder has one holder.

use std::fs;

use gpuledger_testkit::fuzz::{each_mutation, each_overwrite};

use super::*;

const MAGIC: Magic = *b"GLTEST01";

fn reopen(path: &Path) -> Result<(Writer, Vec<Vec<u8>>), Error> {
    let mut payloads = Vec::new();
    let writer = Writer::open(path, MAGIC, |frame| {
        payloads.push(frame.payload);
        Ok::<(), Error>(())
    })?;
    Ok((writer, payloads))
}

/// A file of two frames, its bytes, and where the second begins.
fn two_frames(last: &[u8]) -> (tempfile::TempDir, PathBuf, Vec<u8>, usize) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let (mut writer, _) = reopen(&path).unwrap();
    writer.append(b"first").unwrap();
    let second = writer.length() as usize;
    writer.append(last).unwrap();
    let bytes = fs::read(&path).unwrap();
    (folder, path, bytes, second)
}

#[test]
fn a_last_write_cut_or_zeroed_anywhere_is_dropped_and_writing_goes_on() {
    let (_folder, path, bytes, second) = two_frames(b"the second payload");
    for kept in second..bytes.len() {
        let zeroed = [&bytes[..kept], &vec![0; bytes.len() - kept]].concat();
        for torn in [&bytes[..kept], &zeroed] {
            fs::write(&path, torn).unwrap();
            let (mut writer, payloads) = reopen(&path).unwrap();
            assert_eq!(payloads, [b"first"], "{kept} bytes kept");
            writer.append(b"third").unwrap();
            assert_eq!(reopen(&path).unwrap().1, [b"first", b"third"]);
        }
    }
}

#[test]
fn a_file_that_is_cut_short_under_its_writer_takes_no_more() {
    let (_folder, path, bytes, second) = two_frames(b"second");
    let (mut writer, _) = reopen(&path).unwrap();
    fs::write(&path, &bytes[..second]).unwrap();
    assert!(matches!(writer.append(b"third"), Err(Error::Damaged { offset, .. }) if offset == second as u64));
    assert_eq!(fs::read(&path).unwrap(), bytes[..second]);
}

#[test]
fn a_last_write_with_a_missing_sector_is_dropped_and_kept_aside() {
    let (_folder, path, bytes, second) = two_frames(&[7; 2000]);
    for hole in [second..512, 512..1024] {
        let mut torn = bytes.clone();
        torn[hole].fill(0);
        fs::write(&path, &torn).unwrap();
        assert_eq!(reopen(&path).unwrap().1, [b"first"]);
        assert_eq!(fs::read(path.with_added_extension(format!("torn-{second}"))).unwrap(), torn[second..]);
    }
}

#[test]
fn a_header_across_two_sectors_is_torn_if_either_is_missing_and_damaged_if_a_bit_is() {
    for start in 501..512 {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let (mut writer, _) = reopen(&path).unwrap();
        writer.append(&vec![1; start - FIRST_OFFSET as usize - HEADER_BYTES - 1]).unwrap();
        writer.append(&[7; 2000]).unwrap();
        let bytes = fs::read(&path).unwrap();
        for hole in [start..512, 512..1024] {
            let mut torn = bytes.clone();
            torn[hole].fill(0);
            fs::write(&path, torn).unwrap();
            assert_eq!(reopen(&path).unwrap().1.len(), 1, "from {start}");
        }
        for bit in start * 8..(start + HEADER_BYTES) * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            fs::write(&path, flipped).unwrap();
            assert!(matches!(reopen(&path), Err(Error::Damaged { .. })), "bit {bit}");
        }
    }
}

#[test]
fn every_flipped_bit_is_reported_with_its_frame_and_nothing_is_cut() {
    let (_folder, path, bytes, second) = two_frames(b"second");
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, &flipped).unwrap();
        let frame = [second, FIRST_OFFSET as usize, 0].into_iter().find(|start| bit / 8 >= *start).unwrap();
        assert!(
            matches!(reopen(&path), Err(Error::Damaged { offset, .. }) if offset == frame as u64),
            "bit {bit}"
        );
        assert_eq!(fs::read(&path).unwrap(), flipped);
    }
}

#[test]
fn a_folder_has_one_holder_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let lock = FolderLock::take(folder.path()).unwrap();
    let message = FolderLock::take(folder.path()).unwrap_err().to_string();
    assert!(
        message
            .ends_with(&format!("in use by another gpuledger process (process id {})", std::process::id()))
    );
    drop(lock);
    FolderLock::take(folder.path()).unwrap();
}

#[test]
fn a_mutated_file_is_refused_or_gives_the_first_of_its_frames_unchanged() {
    let written: [&[u8]; 2] = [b"first", b"the second payload"];
    let (_folder, path, bytes, _) = two_frames(written[1]);
    let mut refused_count = 0;
    let mut read = |mutated: &[u8]| {
        fs::write(&path, mutated).unwrap();
        match reopen(&path) {
            Ok((_, payloads)) => assert_eq!(payloads, written[..payloads.len()]),
            Err(_) => refused_count += 1,
        }
    };
    each_mutation(&bytes, &mut read);
    each_overwrite(&bytes, &mut read);
    assert!(refused_count > 0);
}
