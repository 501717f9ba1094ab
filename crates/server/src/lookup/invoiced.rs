//! What a contract's closed statements had due, added up once for each close and not on every read.

use std::collections::HashMap;

use gpuledger_core::{Amount, Book, ContractId};
use parking_lot::Mutex;

/// For each contract that has been asked about: the number of its last statement, and the sum up to that.
#[derive(Default)]
pub(crate) struct Invoiced(Mutex<HashMap<ContractId, (i64, Amount)>>);

impl Invoiced {
    pub(crate) fn of(&self, book: &Book, contract: &ContractId) -> Amount {
        let Some(last) = book.closed_periods(contract).last() else { return Amount::ZERO };
        if let Some((_, sum)) = self.0.lock().get(contract).filter(|(number, _)| *number == last.number) {
            return *sum;
        }
        let sum = book.closed(contract).map(|closed| closed.issued.money.due()).sum();
        self.0.lock().insert(contract.clone(), (last.number, sum));
        sum
    }
}
