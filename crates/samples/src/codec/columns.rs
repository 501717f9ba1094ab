//! Packs columns of integers into as few bits as their noise needs. `docs/internals/storage.md` defines the
//! encoding. Closes commit to these bytes, so the same numbers must pack the same way for ever.

use num_integer::Integer;

use super::deltas::{put_signed, put_varint, take_signed, take_varint};

/// Values share a minimum and a width in groups, so one outlier widens only its own.
const GROUP: usize = 64;
const CONSTANT: u8 = 0;
const OFFSETS: u8 = 1;
const DIFFERENCES: u8 = 2;

/// The columns are of one length.
pub(crate) fn pack(columns: &[&[i64]]) -> Vec<u8> {
    let count = columns.first().map_or(0, |column| column.len());
    let is_constant = |values: &[i64]| values.iter().fold(0, |bits, value| bits | (value ^ values[0])) == 0;
    let (mut present, mut body) = (0_u64, Vec::with_capacity(64 + 4 * count));
    for (number, values) in columns.iter().enumerate().filter(|_| count > 0) {
        match is_constant(values) {
            true if values[0] == 0 => continue,
            true => {
                body.push(CONSTANT);
                put_signed(&mut body, values[0]);
            }
            false => pack_column(values, &mut body),
        }
        present |= 1 << number;
    }
    let mut bytes = Vec::with_capacity(body.len() + 6);
    put_varint(&mut bytes, count as u64);
    put_varint(&mut bytes, present);
    bytes.extend(body);
    bytes
}

pub(crate) fn pack_rows<const N: usize>(rows: impl Iterator<Item = [i64; N]> + Clone) -> Vec<u8> {
    let columns: [Vec<i64>; N] = std::array::from_fn(|at| rows.clone().map(|row| row[at]).collect());
    pack(&columns.each_ref().map(Vec::as_slice))
}

/// The least of `group`, and the bits that the others need above it.
fn frame(group: &[i64]) -> (i64, u32) {
    let (least, most) = group.iter().fold((i64::MAX, i64::MIN), |(a, b), it| (a.min(*it), b.max(*it)));
    (least, u64::BITS - most.wrapping_sub(least).leading_zeros())
}

/// `values` are not all the same.
fn pack_column(values: &[i64], bytes: &mut Vec<u8>) {
    // The first is taken to follow on as the second does, so that a steady count needs no bits.
    let before = values[0].wrapping_sub(values[1].wrapping_sub(values[0]));
    let mut differences = Vec::with_capacity(values.len());
    differences.push(values[0].wrapping_sub(before));
    differences.extend(values.iter().zip(&values[1..]).map(|(earlier, later)| later.wrapping_sub(*earlier)));
    let cost =
        |numbers: &[i64]| numbers.chunks(GROUP).map(|it| frame(it).1 as usize * it.len()).sum::<usize>();
    let (mode, base, mut numbers) = if cost(&differences) < cost(values) {
        (DIFFERENCES, before, differences)
    } else {
        differences
            .iter_mut()
            .zip(values)
            .for_each(|(offset, value)| *offset = value.wrapping_sub(values[0]));
        (OFFSETS, values[0], differences)
    };
    let mut step = 0_u64;
    for number in numbers.iter().map(|number| number.unsigned_abs()) {
        if step == 1 {
            break;
        } else if !number.is_multiple_of(step) {
            step = step.gcd(&number);
        }
    }
    let step = i64::try_from(step).unwrap_or(1).max(1);
    if step > 1 {
        numbers.iter_mut().for_each(|number| *number /= step);
    }
    bytes.push(mode);
    put_signed(bytes, base);
    put_signed(bytes, step);
    let mut previous = 0_i64;
    for group in numbers.chunks(GROUP) {
        let (least, width) = frame(group);
        put_signed(bytes, least.wrapping_sub(std::mem::replace(&mut previous, least)));
        bytes.push(width as u8);
        if width > 0 {
            put_bits(bytes, group.iter().map(|it| it.wrapping_sub(least).cast_unsigned()), width);
        }
    }
}

fn put_bits(bytes: &mut Vec<u8>, numbers: impl Iterator<Item = u64>, width: u32) {
    let (mut word, mut filled) = (0_u64, 0_u32);
    for number in numbers {
        word |= number.wrapping_shl(filled);
        filled = filled.wrapping_add(width);
        if filled >= u64::BITS {
            bytes.extend(word.to_le_bytes());
            filled = filled.wrapping_sub(u64::BITS);
            word = number.unbounded_shr(width.wrapping_sub(filled));
        }
    }
    bytes.extend(&word.to_le_bytes()[..filled.div_ceil(8) as usize]);
}

/// `None` if the bytes are not columns of at most `count_max` rows. Columns past `N` are passed over.
pub(crate) fn unpack<const N: usize>(mut bytes: &[u8], count_max: usize) -> Option<[Vec<i64>; N]> {
    let count = usize::try_from(take_varint(&mut bytes)?).ok().filter(|count| *count <= count_max)?;
    let present = take_varint(&mut bytes)?;
    let mut columns = [const { Vec::new() }; N];
    for (number, column) in columns.iter_mut().enumerate() {
        *column = if present >> number & 1 == 0 { vec![0; count] } else { unpack_column(&mut bytes, count)? };
    }
    Some(columns)
}

fn unpack_column(bytes: &mut &[u8], count: usize) -> Option<Vec<i64>> {
    let (mode, base) = (*bytes.split_off_first()?, take_signed(bytes)?);
    match mode {
        CONSTANT => return Some(vec![base; count]),
        OFFSETS | DIFFERENCES => {}
        _ => return None,
    }
    let (step, mut least, mut values) = (take_signed(bytes)?, 0_i64, vec![0; count]);
    // Padded, so that every value can be read as a whole word.
    let mut padded = [0_u8; GROUP * 8 + 16];
    for group in values.chunks_mut(GROUP) {
        least = least.wrapping_add(take_signed(bytes)?);
        let width = Some(usize::from(*bytes.split_off_first()?)).filter(|width| *width <= 64)?;
        let packed = bytes.split_off(..(group.len() * width).div_ceil(8))?;
        padded[..packed.len()].copy_from_slice(packed);
        let floor = least.wrapping_mul(step).wrapping_add(if mode == OFFSETS { base } else { 0 });
        let mask = u64::MAX.unbounded_shr(64 - width as u32);
        let value = |word: u64| floor.wrapping_add((word & mask).cast_signed().wrapping_mul(step));
        let places =
            (0_usize..).map(|index| index.wrapping_mul(width)).map(|bit| (bit / 8 % (GROUP * 8), bit % 8));
        match width {
            0 => group.fill(floor),
            1..=56 => group.iter_mut().zip(places).for_each(|(slot, (byte, shift))| {
                *slot = value(padded[byte..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it)) >> shift);
            }),
            _ => group.iter_mut().zip(places).for_each(|(slot, (byte, shift))| {
                *slot = value(
                    (padded[byte..].first_chunk().map_or(0, |it| u128::from_le_bytes(*it)) >> shift) as u64,
                );
            }),
        }
    }
    if mode == DIFFERENCES {
        let mut running = base;
        for value in &mut values {
            running = running.wrapping_add(*value);
            *value = running;
        }
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn any_numbers_come_back_and_any_bytes_are_safe_to_read() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let (count, shift) = (random.random_range(0..200), random.random_range(0..64));
            let step = [1, 100, i64::MIN][random.random_range(0..3)];
            let noise: Vec<i64> =
                (0..count).map(|_| (random.random::<i64>() >> shift).wrapping_mul(step)).collect();
            let climbing: Vec<i64> = (0..).zip(&noise).map(|(at, it)| it.wrapping_add(at << 20)).collect();
            let columns = [noise, vec![0; count], climbing, vec![-7; count]];
            let mut bytes = pack(&columns.each_ref().map(Vec::as_slice));
            assert_eq!(unpack::<1>(&bytes, 200).unwrap()[0], columns[0]);
            assert_eq!(unpack(&bytes, 200), Some(columns));
            let at = random.random_range(0..bytes.len());
            bytes[at] = random.random();
            assert!(unpack::<4>(&bytes, 200).is_none_or(|it| it.iter().all(|column| column.len() <= 200)));
        }
    }

    #[test]
    fn the_bytes_that_closes_commit_to_do_not_change() {
        let bytes = pack(&[&[5, 5, 5], &[0, 0, 0], &[10, 11, 12], &[300, 100, 400]]);
        assert_eq!(hex::encode(bytes), "030d000a021202020001d804c801030232");
    }
}
