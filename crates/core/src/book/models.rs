//! Queries by model, item and site: list prices, and the model that a product name is billed as.

use super::{Book, Recorded, Topic, only};
use crate::facts::{Contract, Fact, FactName, ListedItem, Price};
use crate::values::{ItemName, Model, Rules, Site, built_in_model};

impl Book {
    pub(crate) fn list_prices<'a>(
        &'a self,
        model: &Model,
    ) -> impl Iterator<Item = (&'a FactName, &'a Price)> + use<'a> {
        only!(Price, self.prices.get(model))
    }

    pub(crate) fn listed_item_prices<'a>(
        &'a self,
        item: &ItemName,
    ) -> impl Iterator<Item = (&'a FactName, &'a ListedItem)> + use<'a> {
        only!(ListedItem, self.item_prices.get(item))
    }

    /// The list prices of `model` that stood at `position`, in no order.
    pub(crate) fn list_prices_at(&self, model: &Model, position: i64) -> Vec<&Recorded> {
        let mut then = self.as_they_stood(self.prices.get(model).collect(), &Topic::Everyone, position);
        then.retain(|recorded| matches!(&recorded.fact, Fact::Price(price) if price.model == *model));
        then
    }

    /// Whether `model` has a list price now and had one at `position` too.
    pub(crate) fn has_stayed_priced(&self, model: &Model, position: i64) -> bool {
        self.prices.get(model).next().is_some() && !self.list_prices_at(model, position).is_empty()
    }

    /// Whether the inventory has ever had a GPU at `site`.
    pub(crate) fn knows_site(&self, site: &Site) -> bool {
        self.sites.keys().any(|known| known == site)
    }

    /// The product names in all inventory rows and registrations, including those that have ended.
    pub(crate) fn product_names(&self) -> impl Iterator<Item = &Model> {
        self.product_names.keys()
    }

    /// The model for a product name in the operator's table or, failing that, in the built-in one.
    pub(crate) fn mapped_model(&self, name: &Model, rules: Rules) -> Option<Model> {
        match only!(ModelName, self.model_names.get(name)).next() {
            Some((_, entry)) => Some(entry.model.clone()),
            None => built_in_model(name, rules),
        }
    }

    /// Whether either table maps a product name to a model with another name.
    pub(crate) fn is_mapped_to_another(&self, name: &Model) -> bool {
        self.mapped_model(name, self.rules).is_some_and(|mapped| mapped != *name)
    }

    /// The model that a GPU called `name` is billed as. A name that is priced as it stands is left
    /// alone, so the table never overrides what a contract or the price list says.
    pub fn resolve_model(&self, name: &Model, contract: Option<&Contract>) -> Model {
        self.resolve_model_under(self.rules, name, contract)
    }

    /// [`Self::resolve_model`] under a given version of the rules.
    pub(crate) fn resolve_model_under(
        &self,
        rules: Rules,
        name: &Model,
        contract: Option<&Contract>,
    ) -> Model {
        let Some(mapped) = self.mapped_model(name, rules) else { return name.clone() };
        let is_in_contract = |model: &Model| contract.is_some_and(|contract| contract.names_model(model));
        let has_list_price = |model: &Model| self.prices.get(model).next().is_some();

        // What the contract names, before or after mapping, wins over the price list.
        if is_in_contract(name) || (!is_in_contract(&mapped) && has_list_price(name)) {
            name.clone()
        } else {
            mapped
        }
    }
}
