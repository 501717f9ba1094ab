//! Slurm's lists of nodes.

const NODES_MAX: usize = 100_000;

/// Expands a list such as `n[01-03,7],m1` into its names. `None` if it is malformed or too long.
pub(super) fn expand_nodes(list: &str) -> Option<Vec<String>> {
    let mut finished = Vec::new();
    // The names that the current entry of the list has expanded to so far.
    let mut names = vec![String::new()];
    let mut rest = list;
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match first {
            ',' => {
                finished.append(&mut names);
                names.push(String::new());
            }
            '[' => {
                let (ranges, after) = rest.split_once(']')?;
                names = with_numbers(&names, ranges, finished.len())?;
                rest = after;
            }
            _ if names[0].len() > 255 => return None,
            _ => {
                for name in &mut names {
                    name.push(first);
                }
            }
        }
    }
    finished.append(&mut names);
    if finished.iter().any(String::is_empty) { None } else { Some(finished) }
}

/// Each of `names` followed by each number in `ranges`, such as `01-03,7`.
fn with_numbers(names: &[String], ranges: &str, finished_count: usize) -> Option<Vec<String>> {
    let mut numbered = Vec::new();
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let numbers = low.parse::<u32>().ok()?..=high.parse().ok()?;
        let count = numbers.end().checked_sub(*numbers.start())? as usize + 1;
        let width = low.len();
        if finished_count + numbered.len() + count * names.len() > NODES_MAX || width > 10 {
            return None;
        }
        for number in numbers {
            numbered.extend(names.iter().map(|name| format!("{name}{number:0width$}")));
        }
    }
    Some(numbered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn node_lists_are_expanded_within_a_limit() {
        assert_eq!(
            expand_nodes("n[08-10,7],r[1-2]c[1,3],m").unwrap().join(" "),
            "n08 n09 n10 n7 r1c1 r2c1 r1c3 r2c3 m"
        );
        for list in ["", "n[1-", "n[3-1]", "n[0-4294967295]", "a[1-999]b[1-999]", "n,", "n[]"] {
            assert_eq!(expand_nodes(list), None, "{list}");
        }
    }
}
