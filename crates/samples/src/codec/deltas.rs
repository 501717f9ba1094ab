//! Rows of integers, each stored as its differences from the row before. `docs/internals/storage.md` defines it.

pub(super) fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        number |= u64::from(byte & 0x7f) << index.wrapping_mul(7);
        if *byte < 0x80 {
            *bytes = &bytes[index..][1..];
            return Some(number);
        }
    }
    None
}

/// Appends a zigzag varint, in which numbers near 0 are short whatever their sign.
pub(super) fn put_signed(bytes: &mut Vec<u8>, number: i64) {
    put_varint(bytes, ((number << 1) ^ (number >> 63)).cast_unsigned());
}

pub(super) fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    take_varint(bytes).map(|zigzag| (zigzag >> 1).cast_signed() ^ (zigzag & 1).cast_signed().wrapping_neg())
}

/// Appends a mask of the columns in which `row` differs from `previous`, then those differences.
/// `previous` becomes `row`.
pub(super) fn put_row<const N: usize>(bytes: &mut Vec<u8>, previous: &mut [i64; N], row: &[i64; N]) {
    let mut changed = (0..N).fold(0_u64, |mask, at| mask | u64::from(row[at] != previous[at]) << at);
    put_varint(bytes, changed);
    while changed != 0 {
        let at = changed.trailing_zeros() as usize;
        put_signed(bytes, row[at].wrapping_sub(previous[at]));
        changed &= changed - 1;
    }
    *previous = *row;
}

/// Turns `row` into the next one. A column past `N` is passed over.
pub(super) fn take_row<const N: usize>(bytes: &mut &[u8], row: &mut [i64; N]) -> Option<()> {
    let mut changed = take_varint(bytes)?;
    while changed != 0 {
        let difference = take_signed(bytes)?;
        if let Some(value) = row.get_mut(changed.trailing_zeros() as usize) {
            *value = value.wrapping_add(difference);
        }
        changed &= changed - 1;
    }
    Some(())
}
