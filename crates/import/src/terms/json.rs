//! Rewrites JSON as TOML, so that one reader of contracts serves both.

/// Rewrites valid `json` as a TOML inline table with the same lines, so that errors point at the right place.
/// A member that is null is left out.
pub(super) fn as_toml(json: &str) -> String {
    let mut toml = String::new();
    let mut rest = json;
    // Where the latest string begins in `toml`, so that a null member's key can be removed.
    let mut key_start = 0;
    // TOML wants a value on its key's line, so line breaks wait for the next comma or bracket.
    let mut breaks = String::new();
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let text = strings.next().and_then(Result::ok).unwrap_or_default();
                length = strings.byte_offset().max(1);
                if toml.ends_with(['{', ',', '[']) {
                    toml += &std::mem::take(&mut breaks);
                }
                key_start = toml.len();
                toml += &serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f");
            }
            'n' if rest.starts_with("null") && toml.ends_with('=') => {
                toml.truncate(key_start);
                let after = rest[4..].trim_start();
                length = rest.len() - after.strip_prefix(',').unwrap_or(after).len();
                breaks.extend(rest[..length].matches('\n'));
                toml += &std::mem::take(&mut breaks);
            }
            '\n' if toml.ends_with('\n') => toml.push('\n'),
            '\n' => breaks.push('\n'),
            ':' => toml.push('='),
            '{' if toml.ends_with([',', '[']) => toml += &format!("{}{{", std::mem::take(&mut breaks)),
            _ if first.is_whitespace() => {}
            _ => toml.push(first),
        }
        rest = &rest[length..];
    }
    toml
}
