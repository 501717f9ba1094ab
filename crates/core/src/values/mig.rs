//! How each product divides into MIG slices. Every source of shares reads this one table.

use super::models::words;
use super::quantity::Share;

/// The number of compute slices that most products with MIG have.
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

/// A profile that only one geometry has, so that it reveals the product's number of slices.
struct TellingProfile {
    gpu_slices: u32,
    gigabytes: u32,
    product_slices: u32,
}

const TELLING_PROFILES: [TellingProfile; 6] = [
    TellingProfile { gpu_slices: 1, gigabytes: 6, product_slices: 4 },
    TellingProfile { gpu_slices: 2, gigabytes: 12, product_slices: 4 },
    TellingProfile { gpu_slices: 4, gigabytes: 24, product_slices: 4 },
    TellingProfile { gpu_slices: 4, gigabytes: 96, product_slices: 4 },
    TellingProfile { gpu_slices: 1, gigabytes: 16, product_slices: 2 },
    TellingProfile { gpu_slices: 2, gigabytes: 32, product_slices: 2 },
];

/// The number of compute slices of a product or a model, or `None` if it is not known to have MIG.
pub fn slice_count(name: &str) -> Option<u32> {
    let words = words(name);
    let is_named = |wanted: &[&str]| wanted.iter().all(|word| words.iter().any(|own| own == word));
    GEOMETRY.iter().find(|(wanted, _)| is_named(wanted)).map(|(_, count)| *count)
}

/// A profile such as `1c.3g.40gb`, or the part of one that gives its slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Profile {
    /// The slices of the compute instance, which may be only a part of its GPU instance.
    pub slices: u32,
    /// The slices of the GPU instance.
    gpu_slices: u32,
    gigabytes: Option<u32>,
}

impl Profile {
    /// Finds a profile in `text`. Also gives the words that are no part of it, such as a model's name.
    pub fn find(text: &str) -> Option<(Self, Vec<String>)> {
        const MIG_WORDS: [&str; 4] = ["mig", "me", "all", "gfx"];
        let mut rest = words(text);
        let gpu_slices = take_number(&mut rest, "g", USUAL_SLICE_COUNT)?;
        let slices = take_number(&mut rest, "c", gpu_slices).unwrap_or(gpu_slices);
        let gigabytes = take_number(&mut rest, "gb", u32::MAX);
        rest.retain(|word| !MIG_WORDS.contains(&word.as_str()));
        Some((Self { slices, gpu_slices, gigabytes }, rest))
    }

    /// The profile's share of the product or model called `name`. If that product's geometry is not known,
    /// the profile itself may reveal it.
    pub fn share(self, name: &str) -> Share {
        let revealed = TELLING_PROFILES
            .iter()
            .find(|known| known.gpu_slices == self.gpu_slices && Some(known.gigabytes) == self.gigabytes)
            .map(|known| known.product_slices);
        share(self.slices, slice_count(name).or(revealed).unwrap_or(USUAL_SLICE_COUNT))
    }
}

/// Removes the last of `words` that is a number from 1 to `max` followed by `suffix`, and returns the number.
fn take_number(words: &mut Vec<String>, suffix: &str, max: u32) -> Option<u32> {
    let (index, number) = words.iter().enumerate().rev().find_map(|(index, word)| {
        let number = word.strip_suffix(suffix)?.parse().ok()?;
        (1..=max).contains(&number).then_some((index, number))
    })?;
    words.remove(index);
    Some(number)
}

/// The share that `slices` make of a GPU that has `slice_count`.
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
