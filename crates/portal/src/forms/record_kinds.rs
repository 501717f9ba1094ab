//! The kinds of record that have a form, and the fields of each. A field has its name in the API's JSON.

use crate::layout::inputs::Field;
use crate::layout::inputs::Input::{Choice, Decimal, Message, Month, Text, Time};
use crate::web::address;

pub(super) struct RecordKind {
    /// The first part of its records' names.
    pub(super) plural: &'static str,
    /// Its field in a `Fact`.
    pub(super) key: &'static str,
    /// The titles of its form for a new record, and for one that exists.
    pub(super) titles: [&'static str; 2],
    pub(super) fields: &'static [Field],
    /// Whether a new record is given an id of its own.
    pub(super) needs_id: bool,
}

const CONTRACT: Field = Field::required("contract", "Contract", Text);
const START: Field = Field::required("start_time", "From", Time);
const END: Field = Field::optional("end_time", "Until", Time).hint("Leave it empty if it has not ended.");

/// A new record is made for each word of this field.
pub(super) const GPU_IDS: Field = Field::required("id", "GPU", Text)
    .hint("Its id as collectors report it. To add several, put spaces between them.");

const KINDS: [RecordKind; 8] = [
    RecordKind {
        plural: "concessions",
        key: "concession",
        titles: ["Propose a concession", "Change the concession"],
        fields: &[
            CONTRACT,
            Field::required("period", "Month", Month),
            Field::optional("amount", "Amount", Decimal)
                .hint("In the contract's currency. Give this or one of the next two."),
            Field::optional("percent", "Percent of gross", Decimal),
            Field::optional("hours", "GPU-hours", Decimal)
                .hint("They are valued at the month's average rate."),
            Field::required("reason", "Reason on the statement", Text).hint("The customer sees it."),
        ],
        needs_id: true,
    },
    RecordKind {
        plural: "incidents",
        key: "incident",
        titles: ["Record an outage", "Classify the outage"],
        fields: &[
            Field::required(
                "cause",
                "Cause",
                Choice(&[
                    ("CAUSE_PROVIDER", "The provider's fault"),
                    ("CAUSE_CAPACITY", "No power, cooling or network"),
                    ("CAUSE_MAINTENANCE", "Planned maintenance"),
                    ("CAUSE_FORCE_MAJEURE", "Force majeure"),
                    ("CAUSE_CUSTOMER", "Caused by the customer"),
                ]),
            )
            .hint("Only the first two count against an SLA."),
            START,
            END,
            Field::optional("node", "Node", Text).hint("Give one of node, GPU, rack and site."),
            Field::optional("gpu", "GPU", Text),
            Field::optional("rack", "Rack", Text),
            Field::optional("site", "Site", Text),
            Field::optional("note", "What happened", Message)
                .hint("It is in the evidence that the customers concerned can download."),
        ],
        needs_id: true,
    },
    RecordKind {
        plural: "allocations",
        key: "allocation",
        titles: ["Add an allocation", "Correct the allocation"],
        fields: &[
            CONTRACT,
            Field::optional("node", "Node", Text).hint("Give a node or a GPU."),
            Field::optional("gpu", "GPU", Text),
            START,
            END,
            Field::optional("share", "Share of each GPU", Text)
                .hint("Such as 0.5 or 1/7. Empty means all of it."),
        ],
        needs_id: true,
    },
    RecordKind {
        plural: "prices",
        key: "price",
        titles: ["Add a list price", "Change the list price"],
        fields: &[
            Field::optional("model", "GPU model", Text).hint("Give a model, or an item and its unit."),
            Field::optional("item", "Item", Text),
            Field::optional("unit", "Its unit", Text).hint("Such as GB-month."),
            Field::optional("rate", "Rate", Decimal).hint("For each GPU-hour, or each unit."),
            Field::required("currency_code", "Currency", Text),
            Field::required(
                "kind",
                "For",
                Choice(&[("PRICE_KIND_ON_DEMAND", "On-demand use"), ("PRICE_KIND_SPOT", "Spot use")]),
            ),
            Field::optional("start_time", "From", Time).hint("Empty means always, in closed months too."),
        ],
        needs_id: false,
    },
    RecordKind {
        plural: "gpus",
        key: "gpu",
        titles: ["Add GPUs to the inventory", "Correct the inventory"],
        fields: &[
            GPU_IDS,
            Field::required("node", "Node", Text),
            Field::required("model", "Model", Text),
            START,
            Field::optional("end_time", "Until", Time).hint("Leave it empty while it is in service."),
            Field::optional("rack", "Rack", Text),
            Field::optional("site", "Site", Text),
        ],
        needs_id: false,
    },
    RecordKind {
        plural: "items",
        key: "item_use",
        titles: ["Add the use of an item", "Correct the use of an item"],
        fields: &[
            CONTRACT,
            Field::required("item", "Item", Text),
            Field::required("quantity", "Quantity", Decimal),
            Field::optional("unit", "Unit", Text),
            START,
            Field::optional("end_time", "Until", Time),
        ],
        needs_id: true,
    },
    RecordKind {
        plural: "charges",
        key: "charge",
        titles: ["Add a one-off charge", "Change the one-off charge"],
        fields: &[
            CONTRACT,
            Field::required("period", "Month", Month),
            Field::required("amount", "Amount", Decimal),
            Field::required("reason", "Reason on the statement", Text),
        ],
        needs_id: true,
    },
    RecordKind {
        plural: "contracts",
        key: "contract",
        titles: ["Add a contract", "Change the contract"],
        fields: &[
            Field::required("id", "Contract id", Text),
            Field::optional("customer", "Customer", Text),
            Field::optional("currency_code", "Currency", Text).hint("Empty means USD."),
            START,
            Field::optional("end_time", "Until", Time),
            Field::optional("billing_start", "First month that is billed here", Month),
            Field::optional("accounts", "Scheduler accounts", Text).hint("Put commas between them."),
        ],
        needs_id: false,
    },
];

/// The kind of the record with this `name`, or the kind that is so named.
pub(super) fn kind_named(name: &str) -> Option<&'static RecordKind> {
    KINDS.iter().find(|kind| name.split('/').next() == Some(kind.plural))
}

/// The address of the form that changes the record `name`, if its kind has one. It returns to `back`.
pub(crate) fn edit_address(name: &str, back: &str) -> Option<String> {
    kind_named(name).map(|_| address("records/edit", &[("name", name), ("back", back)]))
}
