//! Bundles and proofs, as an auditor who trusts only a key would check them.

use std::path::Path;

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use gpuledger_api::v1;
use gpuledger_proof::Signer;
use sha2::{Digest, Sha256};

use crate::support::{Sandbox, assert_says};

/// The demo's files with samples, closed for June. `key` holds the key, and `june` acme's bundle.
fn closed() -> Sandbox {
    let sandbox = Sandbox::with_copy("examples/demo");
    let rows = ["node-1-gpu-0", "node-2-gpu-0", "node-3-gpu-0"]
        .map(|gpu| format!("{gpu},2026-06-20,2026-06-21,61.5\n"));
    sandbox.write("samples.csv", format!("gpu,start,end,utilization\n{}", rows.concat()));
    sandbox.ok("import --data ledger .");
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.write("key", sandbox.ok("key --data ledger"));
    sandbox.ok("bundle --data ledger --contract acme --period 2026-06 --out june");
    sandbox
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { _ = std::fs::copy(from, to).unwrap() }
    }
}

fn files(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    let entries = sandbox.path("june").read_dir().unwrap().map(Result::unwrap);
    entries.map(|it| (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap())).collect()
}

#[test]
fn changing_or_removing_any_file_fails_and_names_it() {
    let sandbox = closed();
    assert_says(
        &sandbox.ok("verify june --key key --samples out.csv"),
        &["statement 1 for acme", "Samples: 2."],
    );
    assert_says(&sandbox.read("out.csv"), &["node-2-gpu-0", "61.50"]);
    for (name, bytes) in files(&sandbox) {
        let path = format!("june/{name}");
        for at in [0, bytes.len() / 2, bytes.len() - 1] {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            sandbox.write(&path, changed);
            assert_says(&sandbox.refusal("verify june --key key"), &[&name]);
        }
        std::fs::remove_file(sandbox.path(&path)).unwrap();
        assert_says(&sandbox.refusal("verify june --key key"), &[&name]);
        sandbox.write(&path, bytes);
    }
    let other = Signer::new("other", [1; 32]);
    assert_says(&sandbox.refusal(&format!("verify june --key {}", other.public())), &["key"]);
}

#[test]
fn a_bundle_holds_nothing_of_other_customers_or_of_costs() {
    for (name, bytes) in files(&closed()) {
        let mut text = String::from_utf8_lossy(&bytes).to_lowercase();
        let entries = serde_json::Deserializer::from_slice(&bytes)
            .into_iter::<serde_json::Value>()
            .map_while(Result::ok);
        for entry in entries.filter(|_| name == "entries.jsonl") {
            let entry: v1::ProvenEntry =
                gpuledger_api::json::from_json(entry.to_string().as_bytes()).unwrap();
            text += &String::from_utf8_lossy(&entry.entry).to_lowercase();
        }
        // The inventory of a node that it shares is evidence, but not the samples of the other GPUs.
        assert!(name != "samples.bin" || (text.contains("node-2-gpu-0") && !text.contains("node-3-gpu-0")));
        for word in ["borealis", "cobalt", "support_cost\":\"", "\u{4}0.10"] {
            assert!(!text.contains(word), "{name} has {word}");
        }
    }
}

/// The provider has the key, so it can sign a manifest for whatever it likes.
#[test]
fn the_provider_itself_cannot_leave_out_or_change_anything() {
    let sandbox = closed();
    let key_file = sandbox.path("ledger/keys").read_dir().unwrap().next().unwrap().unwrap().path();
    let signer = Signer::from_secret(std::fs::read_to_string(key_file).unwrap().trim()).unwrap();
    let (manifest, hash) = (sandbox.read("june/manifest"), |bytes: &[u8]| hex::encode(Sha256::digest(bytes)));
    let forge = |changes: &[(&str, Vec<u8>)]| {
        let mut text = manifest.split_once("\n\n").unwrap().0.to_owned() + "\n";
        copy(&sandbox.path("june"), &sandbox.path("forged"));
        for (name, bytes) in changes {
            text = text
                .replace(&hash(&std::fs::read(sandbox.path(&format!("june/{name}"))).unwrap()), &hash(bytes));
            sandbox.write(&format!("forged/{name}"), bytes);
        }
        sandbox.write("forged/manifest", signer.sign(&text));
        let output = sandbox.command("verify forged --key key").output().unwrap();
        std::fs::remove_dir_all(sandbox.path("forged")).unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(forge(&[]).0, Some(0));
    let without = |name: &str, index: usize| {
        let text = sandbox.read(&format!("june/{name}"));
        text.split_inclusive('\n')
            .enumerate()
            .filter(|it| it.0 != index)
            .map(|it| it.1)
            .collect::<String>()
            .into_bytes()
    };
    let mut forgeries = vec![("samples.bin", Vec::new()), ("facts.jsonl", without("facts.jsonl", 2))];
    forgeries.push((
        "statement.json",
        sandbox.read("june/statement.json").replace("12714.68", "12714.69").into_bytes(),
    ));
    forgeries.extend(
        (0..sandbox.read("june/entries.jsonl").lines().count())
            .map(|it| ("entries.jsonl", without("entries.jsonl", it))),
    );
    for forgery in forgeries {
        let (code, complaint) = forge(std::slice::from_ref(&forgery));
        assert!(code == Some(1) && !complaint.contains("manifest"), "{}: {complaint}", forgery.0);
    }
}

#[test]
fn an_old_key_verifies_later_bundles_and_a_rewritten_history_is_caught() {
    let sandbox = closed();
    copy(&sandbox.path("ledger"), &sandbox.path("fork"));
    sandbox.ok("withdraw allocations/acme-eval --data fork");
    sandbox.write("seen", sandbox.ok("checkpoint --data fork"));
    assert_ne!(sandbox.ok("key --rotate --data ledger"), sandbox.read("key"));
    sandbox.ok("close --data ledger --period 2026-07");
    sandbox.ok("bundle --data ledger --contract acme --period 2026-07 --out july");
    assert_says(&sandbox.ok("verify july --key key --earlier june"), &["only appended to"]);
    sandbox.ok("checkpoint --data ledger --earlier june");
    assert_says(&sandbox.refusal("checkpoint --data ledger --earlier seen"), &["rewritten"]);
    sandbox.refusal("verify july --key key --earlier seen");
    sandbox.refusal("verify june --key key --earlier july");
    let [june, july] = ["june", "july"]
        .map(|it| sandbox.json(&format!("verify {it} --key key"))["statement"]["attestation"].take());
    assert_eq!(july["previous_sha256"], june["sha256"]);
    sandbox.write("new", sandbox.ok("key --rotate --lost --data ledger"));
    sandbox.ok("bundle --data ledger --contract acme --period 2026-07 --out again");
    sandbox.refusal("verify again --key key");
    sandbox.ok("verify again --key key --key new");
}

#[test]
fn a_whole_ledger_fails_if_any_of_its_record_changes() {
    let sandbox = closed();
    assert_says(
        &sandbox.ok("verify --data ledger --key key"),
        &["Statements recomputed: 3", "Samples: 3 in the log"],
    );
    let segment = sandbox.path("ledger/segments").read_dir().unwrap().next().unwrap().unwrap().path();
    for path in [sandbox.path("ledger/journal"), segment] {
        let bytes = std::fs::read(&path).unwrap();
        for at in (1..8).map(|eighth| bytes.len() * eighth / 8) {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            std::fs::write(&path, changed).unwrap();
            sandbox.refusal("verify --data ledger --key key");
        }
        std::fs::write(&path, bytes).unwrap();
    }
}

#[tokio::test]
async fn independent_libraries_agree_with_the_proofs_and_the_signatures() {
    let sandbox = closed();
    let server = sandbox.serve();
    let mut client = server.client().await;
    let log = client.get_checkpoint(v1::GetCheckpointRequest {}).await.unwrap().into_inner();
    let verifier = signed_note::StandardVerifier::new(sandbox.read("key").trim()).unwrap();
    let verifiers = signed_note::VerifierList::new(vec![Box::new(verifier)]);
    assert_eq!(
        signed_note::Note::from_bytes(log.checkpoint.as_bytes()).unwrap().verify(&verifiers).unwrap().0.len(),
        1
    );
    let mut tree = MemoryBackedTree::<Sha256, Vec<u8>>::new();
    for tree_size in 1..=log.tree_size {
        for index in [tree_size - 1, tree_size / 2, 0] {
            let asked = v1::GetInclusionProofRequest { index, tree_size };
            let proven = client.get_inclusion_proof(asked).await.unwrap().into_inner().entry.unwrap();
            if index as u64 == tree.len() {
                tree.push(proven.entry);
            }
            assert_eq!(proven.hashes.concat(), tree.prove_inclusion(index as usize).as_bytes(), "{asked:?}");
            let asked = v1::GetConsistencyProofRequest { earlier_tree_size: index + 1, tree_size };
            let proof = client.get_consistency_proof(asked).await.unwrap().into_inner().proof.unwrap();
            assert_eq!(
                proof.hashes.concat(),
                tree.prove_consistency((tree_size - index - 1) as usize).as_bytes(),
                "{asked:?}"
            );
        }
    }
    assert_eq!(log.root_hash, tree.root().as_bytes().to_vec());
}

#[tokio::test]
async fn a_ledger_verifies_where_late_samples_with_a_gap_were_sealed_by_the_close() {
    let sandbox = closed();
    let server = sandbox.serve();
    let samples = [0, 20 * 86_400_000].map(|offset| v1::Sample {
        start_time_ms: 1_780_272_000_000 + offset,
        duration_ms: 60_000,
        ..Default::default()
    });
    let series =
        vec![v1::Series { gpu: "node-1-gpu-1".to_owned(), samples: samples.into(), ..Default::default() }];
    let batch = Some(v1::SampleBatch {
        stream_id: "late".to_owned(),
        sequence: 1,
        series,
        census: None,
        caveats: Vec::new(),
        partial_census: None,
    });
    let answers = server
        .client()
        .await
        .stream_samples(tokio_stream::once(v1::StreamSamplesRequest { batch, ..Default::default() }))
        .await;
    assert_eq!(
        answers.unwrap().into_inner().message().await.unwrap().unwrap().outcome(),
        v1::BatchOutcome::Accepted
    );
    server.kill();
    sandbox.ok("close --data ledger --period 2026-07");
    sandbox.ok("verify --data ledger --key key");
}
