//! The spool across restarts, damage, deletion and a lack of room.

use super::*;

fn batch(sequence: i64) -> v1::SampleBatch {
    v1::SampleBatch { stream_id: "s".repeat(100), sequence, ..Default::default() }
}

fn waiting(spool: &Spool) -> Vec<i64> {
    let batches = spool.read(spool.first_unanswered(), 1000).unwrap();
    batches.into_iter().map(|spooled| spooled.request.batch.unwrap().sequence).collect()
}

fn filled(folder: &Path, bytes_max: u64, sequences: std::ops::Range<i64>) -> Spool {
    let spool = Spool::open(folder, bytes_max).unwrap();
    for sequence in sequences {
        assert_eq!(spool.append(batch(sequence)).unwrap(), Stored::OnDisk);
    }
    spool
}

#[test]
fn unanswered_batches_outlive_a_restart_and_a_torn_write() {
    let folder = tempfile::tempdir().unwrap();
    let path = filled(folder.path(), 1 << 20, 0..3).path(1);
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
    assert_eq!(waiting(&filled(folder.path(), 1 << 20, 7..9)), [0, 1, 7, 8]);
}

#[test]
fn a_full_spool_keeps_what_it_has_and_takes_more_once_that_is_answered() {
    let folder = tempfile::tempdir().unwrap();
    let spool = filled(folder.path(), 1000, 0..8);
    assert_eq!(spool.append(batch(8)).unwrap(), Stored::NoRoom);
    spool.release(spool.read(Mark::default(), 4).unwrap()[3].end);
    assert_eq!(spool.append(batch(8)).unwrap(), Stored::OnDisk);
    assert_eq!(waiting(&spool), [4, 5, 6, 7, 8]);
    assert!(!spool.path(1).exists());
}

#[test]
fn damage_costs_the_rest_of_one_file_and_a_copy_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = filled(folder.path(), 1 << 20, 0..3).path(1);
    let mut bytes = fs::read(&path).unwrap();
    bytes[180] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let spool = filled(folder.path(), 1 << 20, 7..8);
    assert_eq!(waiting(&spool), [0, 7]);
    assert_eq!(waiting(&spool), [0, 7]);
    let files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    let kept: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "damaged")).collect();
    assert_eq!(kept.iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>(), [bytes]);
}

#[test]
fn a_folder_of_another_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("FORMAT"), "gpuledger spool format 2\n").unwrap();
    assert!(Spool::open(folder.path(), 1000).err().unwrap().to_string().contains("newer gpuledger"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn answered_batches_are_kept_for_a_day_and_can_be_sent_again() {
    let folder = tempfile::tempdir().unwrap();
    filled(folder.path(), 1 << 20, 0..3).release_all();
    let spool = filled(folder.path(), 1 << 20, 7..8);
    assert_eq!((waiting(&spool), spool.last_kept().unwrap().request.batch), (vec![7], Some(batch(2))));
    spool.prune(clock::now() + (DAY - 60_000), 0);
    spool.rewind().unwrap();
    assert_eq!(waiting(&spool), [0, 1, 2, 7]);
    spool.release(spool.read(Mark::default(), 4).unwrap()[3].start);
    spool.prune(clock::now() + (DAY + 60_000), 0);
    spool.rewind().unwrap();
    assert_eq!(waiting(&spool), [7]);
}

#[test]
fn a_cursor_left_from_deleted_files_hides_no_new_batch() {
    let folder = tempfile::tempdir().unwrap();
    filled(folder.path(), 1 << 20, 0..3).release_all();
    fs::remove_file(numbered_path(folder.path(), 1, EXTENSION)).unwrap();
    drop(filled(folder.path(), 1 << 20, 7..8));
    assert_eq!(waiting(&filled(folder.path(), 1 << 20, 8..9)), [7, 8]);
}

#[test]
fn a_spool_that_is_wiped_while_in_use_takes_new_batches() {
    let folder = tempfile::tempdir().unwrap();
    let spool = filled(&folder.path().join("spool"), 1 << 20, 0..3);
    fs::remove_dir_all(spool.folder()).unwrap();
    spool.append(batch(3)).unwrap();
    assert_eq!(waiting(&spool), [3]);
    assert!(Spool::open(spool.folder(), 1 << 20).is_err());
}
