//! Tests the tree and the notes against public vectors and independent implementations.

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use sha2::Sha256;
use signed_note::{StandardSigner, StandardVerifier, VerifierList};

use super::*;

fn checkpoint(tree: &Tree, size: u64) -> Checkpoint {
    Checkpoint { origin: "log".to_owned(), size, root: tree.root(size).unwrap() }
}

/// Each way to spoil a proof by one hash.
fn spoilt(proof: &[Hash]) -> Vec<Vec<Hash>> {
    let mut all = vec![[proof, &[[7; 32]]].concat()];
    for index in 0..proof.len() {
        let mut flipped = proof.to_vec();
        flipped[index][0] ^= 1;
        let mut short = proof.to_vec();
        short.remove(index);
        all.extend([flipped, short]);
    }
    all
}

/// The vectors of transparency-dev/merkle (Apache-2.0), `testonly/constants.go` at 417fb0c.
#[test]
fn roots_match_the_public_vectors() {
    let mut tree = Tree::default();
    for leaf in
        ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"]
    {
        tree.push(leaf_hash(&hex::decode(leaf).unwrap()));
    }
    let roots = [0, 1, 3, 8].map(|size| hex::encode(tree.root(size).unwrap()));
    let expected = [
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
        "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
        "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
    ];
    assert_eq!(roots, expected);
    assert_eq!(tree.root(9), None);
}

#[test]
fn every_proof_equals_an_independent_implementations_and_no_spoilt_one_passes() {
    let mut ours = Tree::default();
    let mut theirs = MemoryBackedTree::<Sha256, Vec<u8>>::new();
    for entry in 0..40 {
        ours.push(leaf_hash(&[entry]));
    }
    for size in 1..=40 {
        theirs.push(vec![size as u8 - 1]);
        let log = checkpoint(&ours, size);
        assert_eq!(log.root, theirs.root().as_bytes().as_slice());
        for index in 0..size {
            let leaf = ours.leaf(index).unwrap();
            let proof = ours.inclusion_proof(index, size).unwrap();
            assert_eq!(proof.as_flattened(), theirs.prove_inclusion(index as usize).as_bytes());
            assert!(is_included(leaf, index, &log, &proof));
            assert!(
                !is_included(leaf, index + 1, &log, &proof) && !is_included([0; 32], index, &log, &proof)
            );
            assert!(spoilt(&proof).iter().all(|proof| !is_included(leaf, index, &log, proof)));

            let earlier = checkpoint(&ours, index + 1);
            let proof = ours.consistency_proof(index + 1, size).unwrap();
            assert_eq!(
                proof.as_flattened(),
                theirs.prove_consistency((size - earlier.size) as usize).as_bytes()
            );
            assert!(is_prefix(&earlier, &log, &proof));
            assert!(!is_prefix(&Checkpoint { root: [1; 32], ..earlier.clone() }, &log, &proof));
            assert!(spoilt(&proof).iter().all(|proof| !is_prefix(&earlier, &log, proof)));
        }
    }
}

#[test]
fn notes_pass_between_this_and_an_independent_implementation() {
    let signer = Signer::new("example.org/log", [0xfb; 32]);
    let note = signer.sign("one\n\ntwo é\n");
    let key = signer.public().to_string();
    let known = VerifierList::new(vec![Box::new(StandardVerifier::new(&key).unwrap())]);
    assert_eq!(signed_note::Note::from_bytes(note.as_bytes()).unwrap().verify(&known).unwrap().0.len(), 1);

    let mut theirs = signed_note::Note::new(b"three\n", &[]).unwrap();
    theirs.add_sigs(&[&StandardSigner::new(signer.to_secret().trim()).unwrap()]).unwrap();
    let theirs = String::from_utf8(theirs.to_bytes()).unwrap();
    assert_eq!(Note::parse(&theirs).unwrap().open(&key.parse().unwrap()), Ok("three\n"));
    assert_eq!(
        Note::parse(&theirs.replace("three", "tree")).unwrap().open(signer.public()),
        Err(Error::Forged)
    );
}

#[test]
fn trust_passes_forward_only_by_a_handover_and_backward_always() {
    let signers = [1, 2, 3].map(|seed| Signer::new("log", [seed; 32]));
    let keys = signers.each_ref().map(|signer| [signer.public().clone()]);
    let mut chain = KeyChain::default();
    chain.push(&chain.handover(None, &signers[0])).unwrap();
    chain.push(&chain.handover(Some(&signers[0]), &signers[1])).unwrap();
    assert_eq!(chain.check_trust(&keys[0]), Ok(()));
    assert!(matches!(chain.check_trust(&keys[2]), Err(Error::Stranger(_))));
    assert_eq!(
        chain.push(&KeyChain::default().handover(Some(&signers[1]), &signers[2])),
        Err(Error::BrokenChain)
    );

    chain.push(&chain.handover(None, &signers[2])).unwrap();
    assert!(matches!(chain.check_trust(&keys[1]), Err(Error::Unvouched(_))));
    assert_eq!(chain.check_trust(&keys[2]), Ok(()));
    assert_eq!(chain.open(&signers[0].sign("old\n")), Ok("old\n"));
    assert_eq!(chain.open(&Signer::new("log", [4; 32]).sign("other\n")), Err(Error::Unsigned));
}
