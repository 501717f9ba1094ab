//! A bundle comes from outside, and its contents are decoded even when their hashes are wrong.

use std::fs;

use gpuledger_proof::VerifierKey;
use gpuledger_testkit::fuzz::{each_mutation, each_overwrite};
use gpuledger_testkit::in_project;

use crate::{FILES, MANIFEST, verify_bundle};

/// Mutates each of `names` in a copy of a released bundle.
fn fuzz(names: &[&str]) {
    let released = in_project("tests/released/format-1");
    let key: VerifierKey = fs::read_to_string(released.join("provider.key")).unwrap().trim().parse().unwrap();
    let trusted = [key];
    let copy = tempfile::tempdir().unwrap();
    for name in FILES.into_iter().chain([MANIFEST]) {
        fs::copy(released.join("bundle").join(name), copy.path().join(name)).unwrap();
    }
    let genuine = verify_bundle(copy.path(), &trusted).unwrap().statement;

    for name in names {
        let path = copy.path().join(name);
        let original = fs::read(&path).unwrap();
        let mut verify = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            // The manifest's own signature can be spelled in more than one way. No other file may differ at all.
            if let Ok(verified) = verify_bundle(copy.path(), &trusted) {
                assert!(bytes == original || *name == MANIFEST, "{name} was changed, and verified");
                assert_eq!(verified.statement, genuine);
            }
        };
        // Only one kind for each file, since each round verifies the whole bundle.
        if name.ends_with(".bin") {
            each_overwrite(&original, &mut verify)
        } else {
            each_mutation(&original, &mut verify)
        }
        fs::write(&path, original).unwrap();
    }
}

#[test]
fn no_mutation_of_keys_or_proofs_panics_or_verifies() {
    fuzz(&[MANIFEST, "keys.json", "checkpoint", "consistency.jsonl"]);
}

#[test]
fn no_mutation_of_the_statement_or_its_evidence_panics_or_verifies() {
    fuzz(&["statement.json", "entries.jsonl", "facts.jsonl", "samples.bin"]);
}
