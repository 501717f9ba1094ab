//! How each product divides into MIG slices. Every source of shares reads this one table.

use super::models::words;
use super::quantity::Share;

/// What every product with MIG has, but for a few.
const USUAL_SLICE_COUNT: u32 = 7;

/// The words that a product's name holds, and its number of compute slices.
const GEOMETRY: &[(&[&str], u32)] = &[
    (&["a30"], 4),
    (&["rtx", "pro", "6000"], 4),
    (&["rtx", "pro", "5000"], 2),
    (&["rtx", "pro", "4500"], 2),
    (&["a100"], 7),
    (&["a800"], 7),
    (&["b200"], 7),
    (&["b300"], 7),
    (&["gb200"], 7),
    (&["gb300"], 7),
    (&["gh200"], 7),
    (&["h20"], 7),
    (&["h100"], 7),
    (&["h200"], 7),
    (&["h800"], 7),
];

/// Profiles that only one geometry has, as slices, gigabytes and the product's slices.
const TELLING_PROFILES: [(u32, u32, u32); 6] =
    [(1, 6, 4), (2, 12, 4), (4, 24, 4), (4, 96, 4), (1, 16, 2), (2, 32, 2)];

/// Of a product or a model. `None` if it is not known to have MIG.
pub fn slice_count(name: &str) -> Option<u32> {
    let words = words(name);
    let is_named = |wanted: &[&str]| wanted.iter().all(|word| words.iter().any(|own| own == word));
    GEOMETRY.iter().find(|(wanted, _)| is_named(wanted)).map(|(_, count)| *count)
}

/// A profile such as `1c.3g.40gb`, or the part of one that gives its slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Profile {
    /// Of the compute instance, which may be a part of its GPU instance.
    pub slices: u32,
    gpu_slices: u32,
    gigabytes: Option<u32>,
}

impl Profile {
    /// Also gives the words of `text` that are no part of the profile, such as a model's name.
    pub fn find(text: &str) -> Option<(Self, Vec<String>)> {
        const MARKS: [&str; 4] = ["mig", "me", "all", "gfx"];
        let mut rest = words(text);
        let mut take = |suffix: &str, most: u32| {
            let number =
                |word: &String| word.strip_suffix(suffix)?.parse().ok().filter(|it| (1..=most).contains(it));
            let (index, found) =
                rest.iter().enumerate().rev().find_map(|(index, word)| Some((index, number(word)?)))?;
            rest.remove(index);
            Some(found)
        };
        let gpu_slices = take("g", USUAL_SLICE_COUNT)?;
        let slices = take("c", gpu_slices).unwrap_or(gpu_slices);
        let gigabytes = take("gb", u32::MAX);
        rest.retain(|word| !MARKS.contains(&word.as_str()));
        Some((Self { slices, gpu_slices, gigabytes }, rest))
    }

    /// Of the product or model called `name`. Where that is not known, the profile itself may tell.
    pub fn share(self, name: &str) -> Share {
        let is_this = |(slices, gigabytes, _): &&(u32, u32, u32)| {
            (*slices, Some(*gigabytes)) == (self.gpu_slices, self.gigabytes)
        };
        let told = TELLING_PROFILES.iter().find(is_this).map(|(_, _, count)| *count);
        share(self.slices, slice_count(name).or(told).unwrap_or(USUAL_SLICE_COUNT))
    }
}

pub fn share(slices: u32, slice_count: u32) -> Share {
    Share::WHOLE.part(slices as usize, slice_count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_a_share_of_its_own_product() {
        let cases = [
            ("3g.40gb", "NVIDIA A100-SXM4-80GB", "3/7"),
            ("a100_1c.3g.20gb", "", "1/7"),
            ("1g.24gb", "NVIDIA H100 NVL", "1/7"),
            ("1g.24gb+gfx", "RTX PRO 6000", "1/4"),
            ("1g.24gb", "NVIDIA RTX PRO 5000 Blackwell", "1/2"),
            ("2g.12gb", "", "1/2"),
            ("1g", "NVIDIA RTX A3000", "1/7"),
        ];
        for (text, product, share) in cases {
            assert_eq!(Profile::find(text).unwrap().0.share(product).to_string(), share, "{text}");
        }
        assert_eq!(Profile::find("nvidia_a100_1g.5gb+me").unwrap().1, ["nvidia", "a100"]);
        assert_eq!(
            [Profile::find("a100_10g"), Profile::find("a10g"), Profile::find("h100_80gb")],
            [None, None, None]
        );
    }
}
