//! The rules for the use of items, and for labels.

use super::fields::{Checked, check_dates, check_up_to, refuse};
use super::prices::QUANTITY_MAX;
use crate::facts::items::ItemUse;
use crate::facts::labels::Labels;
use crate::values::FactId;

const LABEL_COUNT_MAX: usize = 32;

impl ItemUse {
    pub(super) fn check(&self) -> Checked {
        check_up_to("quantity", self.quantity, QUANTITY_MAX)?;
        check_dates(Some(self.start), self.end)?;
        self.labels.check()
    }
}

impl Labels {
    /// Keys and values must meet the rules for a name.
    pub(super) fn check(&self) -> Checked {
        if self.iter().count() > LABEL_COUNT_MAX {
            return refuse("labels", &format!("there are more than {LABEL_COUNT_MAX}"), "give fewer");
        }
        for (key, value) in self.iter() {
            key.parse::<FactId>().map_err(|invalid| invalid.at("labels"))?;
            value
                .parse::<FactId>()
                .map_err(|invalid| invalid.at(&format!("{}{key}", Self::COLUMN_PREFIX)))?;
        }
        Ok(())
    }
}
