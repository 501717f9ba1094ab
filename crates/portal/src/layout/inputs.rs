//! The fields of forms. Each shows what the visitor last typed in it.

use maud::{Markup, html};

use crate::web::Visit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    Text,
    /// Several lines.
    Message,
    Decimal,
    Month,
    /// A date and a time of day, in UTC.
    Time,
    /// Each choice has its value and its label.
    Choice(&'static [(&'static str, &'static str)]),
    Check,
    File,
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) label: &'static str,
    pub(crate) input: Input,
    hint: &'static str,
    is_required: bool,
}

impl Field {
    pub(crate) const fn optional(name: &'static str, label: &'static str, input: Input) -> Self {
        Self { name, label, input, hint: "", is_required: false }
    }

    pub(crate) const fn required(name: &'static str, label: &'static str, input: Input) -> Self {
        Self { is_required: true, ..Self::optional(name, label, input) }
    }

    pub(crate) const fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    /// It holds `default` until the visitor has sent something else.
    pub(crate) fn show(&self, visit: &Visit, default: &str) -> Markup {
        let Self { name, label, input, hint, is_required } = *self;
        let value = visit.fields.get(name).map_or(default, String::as_str);
        let hint_id = (!hint.is_empty()).then(|| format!("{name}-hint"));
        let control = match input {
            Input::Message => html! {
                textarea id=(name) name=(name) rows="4" maxlength="4000" dir="auto" required[is_required]
                    aria-describedby=[&hint_id] { (value) }
            },
            Input::Choice(choices) => html! {
                select id=(name) name=(name) aria-describedby=[&hint_id] {
                    @for (choice, words) in choices { option value=(choice) selected[*choice == value] { (words) } }
                }
            },
            Input::Check => html! {
                input id=(name) name=(name) type="checkbox" value="1" checked[!value.is_empty()] aria-describedby=[&hint_id];
            },
            Input::File => {
                html! { input id=(name) name=(name) type="file" accept=".json" aria-describedby=[&hint_id]; }
            }
            Input::Text | Input::Decimal | Input::Month | Input::Time => html! {
                input id=(name) name=(name) value=(value) required[is_required] aria-describedby=[&hint_id]
                    type=(match input { Input::Month => "month", Input::Time => "datetime-local", _ => "text" })
                    step=[(input == Input::Time).then_some("1")]
                    inputmode=[(input == Input::Decimal).then_some("decimal")];
            },
        };
        html! {
            div.field.check[input == Input::Check].wide[matches!(input, Input::Message | Input::File)] {
                label for=(name) { (label) @if input == Input::Time { ", UTC" } }
                (control)
                @if let Some(id) = &hint_id { small id=(id) { (hint) } }
            }
        }
    }
}

pub(crate) fn hidden(name: &str, value: &str) -> Markup {
    html! { @if !value.is_empty() { input type="hidden" name=(name) value=(value); } }
}

/// Passes the fields with these `names` on, as they were given.
pub(crate) fn passed_on(visit: &Visit, names: &[&str]) -> Markup {
    html! { @for name in names { (hidden(name, visit.asked(name))) } }
}
