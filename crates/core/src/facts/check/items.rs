//! The rules for the use of items, and for labels.

use super::fields::{Checked, check_dates, check_text, check_up_to, refuse};
use super::prices::QUANTITY_MAX;
use crate::facts::items::ItemUse;
use crate::facts::labels::Labels;
use crate::values::FactId;

const LABEL_COUNT_MAX: usize = 32;
/// What a breakdown calls the parts that have no one value.
const PART_NAMES: [&str; 3] = ["(unlabelled)", "(unused)", "(others)"];

impl ItemUse {
    pub(super) fn check(&self) -> Checked {
        check_up_to("quantity", self.quantity, QUANTITY_MAX)?;
        check_dates(Some(self.start), self.end)?;
        check_text("unit", &self.unit)?;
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
            if key.is_empty() {
                return refuse("labels", "a label has no key", "name one, as in the column label:team");
            }
            key.parse::<FactId>().map_err(|invalid| invalid.at("labels"))?;
            let field = format!("{}{key}", Self::COLUMN_PREFIX);
            if PART_NAMES.contains(&value) {
                return refuse(
                    &field,
                    "a breakdown has a part of that name already",
                    "leave the brackets out",
                );
            }
            value.parse::<FactId>().map_err(|invalid| invalid.at(&field))?;
        }
        Ok(())
    }
}
