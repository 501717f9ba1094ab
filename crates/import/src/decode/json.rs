//! Tells JSON from other text.

pub(crate) fn is_json(head: &str) -> bool {
    let mut marks = head.chars().filter(|character| !character.is_whitespace());
    matches!((marks.next(), marks.next()), (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']')))
}
