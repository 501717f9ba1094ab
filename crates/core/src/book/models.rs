//! Queries by model: list prices, and the model that a product name is billed as.

use super::{Book, Topic, only};
use crate::facts::{Contract, Fact, FactName, Price};
use crate::values::{Model, Rules, built_in_model};

impl Book {
    pub(crate) fn list_prices<'a>(
        &'a self,
        model: &Model,
    ) -> impl Iterator<Item = (&'a FactName, &'a Price)> + use<'a> {
        only!(Price, self.prices.get(model))
    }

    /// Whether `model` has a list price now and had one at `position` too.
    pub(crate) fn has_stayed_priced(&self, model: &Model, position: i64) -> bool {
        let standing = Vec::from_iter(self.prices.get(model));
        let is_own = |fact: &Fact| matches!(fact, Fact::Price(price) if price.model == *model);
        !standing.is_empty()
            && self
                .as_they_stood(standing, &Topic::Everyone, position)
                .iter()
                .any(|recorded| is_own(&recorded.fact))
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
