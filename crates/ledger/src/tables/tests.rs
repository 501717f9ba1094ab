//! A stack of tables against a plain map, and under damage.

use std::collections::BTreeMap;
use std::fs;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

type Plain = BTreeMap<Vec<u8>, Vec<u8>>;

fn add_random(stack: &mut Stack, plain: &mut Plain, folder: &std::path::Path, random: &mut StdRng) {
    let mut pairs = Pairs::default();
    for _ in 0..random.random_range(0..400) {
        let key =
            format!("group-{}\0{}", random.random_range(0..300), random.random_range(0..50)).into_bytes();
        let value = vec![random.random(); random.random_range(0..60)];
        pairs.push(&[&key], &value);
        plain.entry(key).or_insert(value);
    }
    stack.add(folder, pairs).unwrap();
}

fn read_all(stack: &Stack) -> crate::Result<Plain> {
    let mut all = Plain::new();
    stack.scan(&[], |key, value| {
        assert!(all.last_key_value().is_none_or(|(last, _)| last.as_slice() <= key));
        all.entry(key.to_vec()).or_insert(value.to_vec());
        Ok(true)
    })?;
    Ok(all)
}

#[test]
fn a_stack_holds_what_a_map_would_in_few_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = StdRng::seed_from_u64(1);
    let (mut stack, mut plain) = Default::default();
    for _ in 0..40 {
        add_random(&mut stack, &mut plain, folder.path(), &mut random);
        assert_eq!(read_all(&stack).unwrap(), plain);

        let prefix = format!("group-{}\0", random.random_range(0..320)).into_bytes();
        let mut group = Plain::new();
        let see = |key: &[u8], value: &[u8]| {
            group.entry(key.to_vec()).or_insert(value.to_vec());
            Ok(())
        };
        stack.scan_group(&prefix, see).unwrap();
        assert!(group.iter().eq(plain.iter().filter(|(key, _)| key.starts_with(&prefix))));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), stack.0.len());
        assert!(stack.0.len() <= 6);
    }
}

#[test]
fn a_flipped_bit_anywhere_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let (mut stack, mut plain) = Default::default();
    add_random(&mut stack, &mut plain, folder.path(), &mut StdRng::seed_from_u64(3));
    let table = &stack.0[0];
    let original = fs::read(table.path()).unwrap();
    for place in (0..original.len()).step_by(37) {
        let mut flipped = original.clone();
        flipped[place] ^= 1;
        fs::write(table.path(), flipped).unwrap();
        let reopened = Stack(vec![Table::new(folder.path(), table.id()).into()]);
        assert!(matches!(read_all(&reopened), Err(crate::Error::Index(_))), "byte {place}");
    }
}
