//! Slurm's lists of nodes.

const NODES_MAX: usize = 100_000;

/// `n[01-03,7],m1` as its names.
pub(crate) fn expand_nodes(list: &str) -> Option<Vec<String>> {
    let (mut all, mut names, mut rest) = (Vec::new(), vec![String::new()], list);
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match first {
            ',' => all.append(&mut std::mem::replace(&mut names, vec![String::new()])),
            '[' => {
                let (ranges, mut longer) = (rest.split_once(']')?, Vec::new());
                for range in ranges.0.split(',') {
                    let (low, high) = range.split_once('-').unwrap_or((range, range));
                    let numbers = low.parse::<u32>().ok()?..=high.parse().ok()?;
                    let count = numbers.end().checked_sub(*numbers.start())? as usize + 1;
                    (all.len() + longer.len() + count * names.len() <= NODES_MAX && low.len() <= 10)
                        .then_some(())?;
                    longer.extend(numbers.flat_map(|number| {
                        names.iter().map(move |name| format!("{name}{number:0width$}", width = low.len()))
                    }));
                }
                (names, rest) = (longer, ranges.1);
            }
            _ if names[0].len() > 255 => return None,
            _ => names.iter_mut().for_each(|name| name.push(first)),
        }
    }
    Some([all, names].concat()).filter(|all| all.iter().all(|name| !name.is_empty()))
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
