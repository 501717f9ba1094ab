//! Packs columns of integers into as few bits as their noise needs. `docs/internals/storage.md` defines the
//! encoding. Closes commit to these bytes, so the same numbers must pack the same way for ever.

use num_integer::Integer;

use super::deltas::{put_signed, put_varint, take_signed, take_varint};

/// Values share a minimum and a width in groups, so one outlier widens only its own.
const GROUP: usize = 64;

/// The mode of a column whose values all equal its base.
const CONSTANT: u8 = 0;
/// The mode of a column that stores each value less the base.
const OFFSETS: u8 = 1;
/// The mode of a column that stores each value less the one before it.
const DIFFERENCES: u8 = 2;

/// All of `columns` must have the same length.
pub(crate) fn pack(columns: &[&[i64]]) -> Vec<u8> {
    let count = columns.first().map_or(0, |column| column.len());
    let is_constant = |values: &[i64]| values.iter().fold(0, |bits, value| bits | (value ^ values[0])) == 0;
    let mut present = 0_u64;
    let mut body = Vec::with_capacity(64 + 4 * count);
    for (number, values) in columns.iter().enumerate().filter(|_| count > 0) {
        if !is_constant(values) {
            pack_column(values, &mut body);
        } else if values[0] != 0 {
            body.push(CONSTANT);
            put_signed(&mut body, values[0]);
        } else {
            // A column of zeros is left out.
            continue;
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
fn least_and_width(group: &[i64]) -> (i64, u32) {
    let mut least = i64::MAX;
    let mut most = i64::MIN;
    for number in group {
        least = least.min(*number);
        most = most.max(*number);
    }
    (least, u64::BITS - most.wrapping_sub(least).leading_zeros())
}

/// How many bits `numbers` take when packed, leaving out the headers of their groups.
fn packed_bits(numbers: &[i64]) -> usize {
    let group_bits = |group: &[i64]| {
        let (_, width) = least_and_width(group);
        width as usize * group.len()
    };
    numbers.chunks(GROUP).map(group_bits).sum()
}

/// The greatest common divisor of `numbers`, or 1 if that is 0 or too large.
fn common_step(numbers: &[i64]) -> i64 {
    let mut step = 0_u64;
    for number in numbers.iter().map(|number| number.unsigned_abs()) {
        if step == 1 {
            break;
        } else if !number.is_multiple_of(step) {
            step = step.gcd(&number);
        }
    }
    i64::try_from(step).unwrap_or(1).max(1)
}

/// Packs `values`, which are not all the same, in the mode that takes fewer bits.
fn pack_column(values: &[i64], bytes: &mut Vec<u8>) {
    // The first difference is taken to equal the second, so that a steady count needs no bits.
    let before = values[0].wrapping_sub(values[1].wrapping_sub(values[0]));
    let mut numbers = Vec::with_capacity(values.len());
    numbers.push(values[0].wrapping_sub(before));
    numbers.extend(values.iter().zip(&values[1..]).map(|(earlier, later)| later.wrapping_sub(*earlier)));

    let (mode, base) = if packed_bits(&numbers) < packed_bits(values) {
        (DIFFERENCES, before)
    } else {
        for (offset, value) in numbers.iter_mut().zip(values) {
            *offset = value.wrapping_sub(values[0]);
        }
        (OFFSETS, values[0])
    };

    let step = common_step(&numbers);
    if step > 1 {
        for number in &mut numbers {
            *number /= step;
        }
    }

    bytes.push(mode);
    put_signed(bytes, base);
    put_signed(bytes, step);
    let mut previous_least = 0_i64;
    for group in numbers.chunks(GROUP) {
        let (least, width) = least_and_width(group);
        put_signed(bytes, least.wrapping_sub(previous_least));
        previous_least = least;
        bytes.push(width as u8);
        if width > 0 {
            put_bits(bytes, group.iter().map(|number| number.wrapping_sub(least).cast_unsigned()), width);
        }
    }
}

/// Appends `width` bits for each number, lowest bit first, padded to a whole byte.
fn put_bits(bytes: &mut Vec<u8>, numbers: impl Iterator<Item = u64>, width: u32) {
    let mut word = 0_u64;
    let mut filled = 0_u32;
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

/// The count of rows, and the bytes of each of the first `N` columns that is present, without unpacking any.
pub(super) fn split<const N: usize>(
    mut bytes: &[u8],
    count_max: usize,
) -> Option<(usize, [Option<&[u8]>; N])> {
    let count = usize::try_from(take_varint(&mut bytes)?).ok().filter(|count| *count <= count_max)?;
    let present = take_varint(&mut bytes)?;
    let mut columns = [None; N];
    for (_, column) in columns.iter_mut().enumerate().filter(|(number, _)| present >> number & 1 == 1) {
        let start = bytes;
        skip_column(&mut bytes, count)?;
        *column = Some(&start[..start.len() - bytes.len()]);
    }
    Some((count, columns))
}

/// The inverse of [`split`].
pub(super) fn join(count: usize, columns: &[Option<&[u8]>]) -> Vec<u8> {
    let present = columns.iter().rev().fold(0, |bits, column| bits << 1 | u64::from(column.is_some()));
    let mut bytes =
        Vec::with_capacity(8 + columns.iter().flatten().map(|column| column.len()).sum::<usize>());
    put_varint(&mut bytes, count as u64);
    put_varint(&mut bytes, present);
    for column in columns.iter().flatten() {
        bytes.extend_from_slice(column);
    }
    bytes
}

fn skip_column(bytes: &mut &[u8], count: usize) -> Option<()> {
    let mode = *bytes.split_off_first()?;
    take_signed(bytes)?;
    if mode != CONSTANT {
        take_signed(bytes)?;
        for start in (0..count).step_by(GROUP) {
            take_signed(bytes)?;
            let width = usize::from(*bytes.split_off_first()?);
            bytes.split_off(..(GROUP.min(count - start) * width).div_ceil(8))?;
        }
    }
    Some(())
}

fn unpack_column(bytes: &mut &[u8], count: usize) -> Option<Vec<i64>> {
    let mode = *bytes.split_off_first()?;
    let base = take_signed(bytes)?;
    match mode {
        CONSTANT => return Some(vec![base; count]),
        OFFSETS | DIFFERENCES => {}
        _ => return None,
    }

    let step = take_signed(bytes)?;
    let mut least = 0_i64;
    let mut values = vec![0; count];
    // A group's bytes are copied here, so that every value can be read as a whole word.
    let mut padded = [0_u8; GROUP * 8 + 16];
    for group in values.chunks_mut(GROUP) {
        least = least.wrapping_add(take_signed(bytes)?);
        let width = Some(usize::from(*bytes.split_off_first()?)).filter(|width| *width <= 64)?;
        let packed = bytes.split_off(..(group.len() * width).div_ceil(8))?;
        padded[..packed.len()].copy_from_slice(packed);

        let floor = least.wrapping_mul(step).wrapping_add(if mode == OFFSETS { base } else { 0 });
        let mask = u64::MAX.unbounded_shr(64 - width as u32);
        let value = |word: u64| floor.wrapping_add((word & mask).cast_signed().wrapping_mul(step));
        // Each value's byte and bit. The remainder changes nothing, but shows the compiler that the byte
        // is in bounds.
        let places =
            (0_usize..).map(|index| index.wrapping_mul(width)).map(|bit| (bit / 8 % (GROUP * 8), bit % 8));
        match width {
            0 => group.fill(floor),
            // A shift is up to 7 bits, so these widths fit in a 64-bit word.
            1..=56 => {
                for (slot, (byte, shift)) in group.iter_mut().zip(places) {
                    let word = padded[byte..].first_chunk().map_or(0, |chunk| u64::from_le_bytes(*chunk));
                    *slot = value(word >> shift);
                }
            }
            _ => {
                for (slot, (byte, shift)) in group.iter_mut().zip(places) {
                    let word = padded[byte..].first_chunk().map_or(0, |chunk| u128::from_le_bytes(*chunk));
                    *slot = value((word >> shift) as u64);
                }
            }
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
            let count = random.random_range(0..200);
            let shift = random.random_range(0..64);
            let step = [1, 100, i64::MIN][random.random_range(0..3)];
            let noise: Vec<i64> =
                (0..count).map(|_| (random.random::<i64>() >> shift).wrapping_mul(step)).collect();
            let climbing: Vec<i64> =
                (0..).zip(&noise).map(|(at, value)| value.wrapping_add(at << 20)).collect();
            let columns = [noise, vec![0; count], climbing, vec![-7; count]];
            let mut bytes = pack(&columns.each_ref().map(Vec::as_slice));
            assert_eq!(unpack::<1>(&bytes, 200).unwrap()[0], columns[0]);
            assert_eq!(unpack(&bytes, 200), Some(columns));
            let at = random.random_range(0..bytes.len());
            bytes[at] = random.random();
            assert!(
                unpack::<4>(&bytes, 200)
                    .is_none_or(|unpacked| unpacked.iter().all(|column| column.len() <= 200))
            );
        }
    }

    #[test]
    fn the_bytes_that_closes_commit_to_do_not_change() {
        let bytes = pack(&[&[5, 5, 5], &[0, 0, 0], &[10, 11, 12], &[300, 100, 400]]);
        assert_eq!(hex::encode(bytes), "030d000a021202020001d804c801030232");
    }
}
