//! The error for a value that breaks a rule, and how it quotes what a user wrote.

/// A value that breaks a rule: which field, what is wrong, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}; {remedy}")]
pub struct Invalid {
    /// A path such as `reservation[0].rate`; empty until the caller knows it.
    pub field: String,
    pub problem: String,
    pub remedy: String,
}

impl Invalid {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { field: String::new(), problem: problem.into(), remedy: remedy.into() }
    }

    /// The usual complaint about text that does not parse.
    pub fn expected(what: &str, found: &str, remedy: impl Into<String>) -> Self {
        Self::new(format!("expected {what}, found {}", quote(found)), remedy)
    }

    /// Puts `field` in front of the path of the invalid value.
    #[must_use]
    pub fn at(mut self, field: &str) -> Self {
        self.field = if self.field.is_empty() { field.to_owned() } else { format!("{field}.{}", self.field) };
        self
    }
}

/// Quotes a user's text for a message, escaped and cut to a readable length.
pub fn quote(text: &str) -> String {
    const SHOWN_CHARS_MAX: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS_MAX) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
