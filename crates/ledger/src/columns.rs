//! Packs columns of integers. `store.proto` defines the encoding.

use std::cell::RefCell;

use gpuledger_api::store::column::Data;
use gpuledger_api::store::{Column, Columns};
use num_integer::Integer;
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};

const ZSTD_LEVEL: i32 = 1;
/// Below this, zstd's own framing costs more than it saves.
const COMPRESSED_BYTES_MIN: usize = 32;
const VARINT_BYTES_MAX: usize = 10;

thread_local! {
    /// Setting one up costs more than compressing a column.
    static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> =
        RefCell::new(zstd::bulk::Compressor::new(ZSTD_LEVEL).ok());
}

/// Column `i` gets the number `i + 1`.
pub(crate) fn pack<const N: usize>(rows: impl ExactSizeIterator<Item = [i64; N]>) -> Vec<u8> {
    let row_count = rows.len();
    let mut columns: [Vec<i64>; N] = std::array::from_fn(|_| Vec::with_capacity(row_count));
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    let filled = (1..).zip(&columns).filter(|(_, values)| values.iter().any(|value| *value != 0));
    let columns = filled.map(|(number, values)| pack_column(number, values)).collect();
    Columns { row_count: row_count as u32, columns }.encode_to_vec()
}

fn pack_column(number: u32, values: &[i64]) -> Column {
    let base = values[0];
    let offsets = values.iter().map(|value| value.wrapping_sub(base));
    let deltas = [0].into_iter().chain(values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])));
    let bits = |n: i64| u64::from(u64::BITS - n.unsigned_abs().leading_zeros());
    let delta = deltas.clone().map(bits).sum::<u64>() < offsets.clone().map(bits).sum();
    let numbers: Vec<i64> = if delta { deltas.collect() } else { offsets.collect() };
    let divides = |common: u64, n: &i64| if common == 1 { 1 } else { common.gcd(&n.unsigned_abs()) };
    let step = i64::try_from(numbers.iter().fold(0, divides)).unwrap_or(1);
    let data = (step != 0).then(|| {
        let mut plain = Vec::with_capacity(numbers.len() * 2);
        for n in numbers.iter().map(|n| n / step) {
            encode_varint(((n << 1) ^ (n >> 63)).cast_unsigned(), &mut plain);
        }
        compress(&plain).filter(|packed| packed.len() < plain.len()).map_or(Data::Plain(plain), Data::Zstd)
    });
    Column { number, base, step, delta, data }
}

fn compress(plain: &[u8]) -> Option<Vec<u8>> {
    if plain.len() < COMPRESSED_BYTES_MIN {
        return None;
    }
    COMPRESSOR.with_borrow_mut(|compressor| compressor.as_mut()?.compress(plain).ok())
}

/// `None` if the bytes are not columns. One with a number above `N` is passed over.
pub(crate) fn unpack<const N: usize>(bytes: &[u8]) -> Option<Vec<[i64; N]>> {
    let Columns { row_count, columns } = Columns::decode(bytes).ok()?;
    let mut rows = vec![[0; N]; row_count as usize];
    for Column { number, base, step, delta, data } in columns {
        let Some(index) = (number as usize).checked_sub(1).filter(|index| *index < N) else { continue };
        let plain = match data {
            None => vec![0; rows.len()],
            Some(Data::Plain(plain)) => plain,
            Some(Data::Zstd(packed)) => {
                zstd::bulk::decompress(&packed, rows.len() * VARINT_BYTES_MAX).ok()?
            }
        };
        let (mut rest, mut from) = (plain.as_slice(), base);
        for row in &mut rows {
            let zigzag = decode_varint(&mut rest).ok()?;
            let n = (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed();
            row[index] = from.wrapping_add(step.wrapping_mul(n));
            from = if delta { row[index] } else { base };
        }
    }
    Some(rows)
}
