//! Identifiers that users choose. Each has its own type, so a node cannot stand in for a GPU.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::invalid::{Invalid, quote};

const NAME_BYTES_MAX: usize = 200;

/// Whether `text` holds a control character.
pub(crate) fn has_control(text: &str) -> bool {
    // Every batch is full of names, so plain ASCII is recognized first, without decoding or branching.
    let is_printable_ascii = text.bytes().fold(true, |so_far, byte| so_far & (b' '..=b'~').contains(&byte));
    !is_printable_ascii && text.chars().any(char::is_control)
}

fn check(name: &str) -> Result<(), Invalid> {
    if name.is_empty() {
        Err(Invalid::new("the value is missing", "fill it in"))
    } else if name.len() > NAME_BYTES_MAX {
        Err(Invalid::new(format!("{} is longer than {NAME_BYTES_MAX} bytes", quote(name)), "shorten it"))
    } else if has_control(name) {
        Err(Invalid::new(format!("{} holds a control character", quote(name)), "remove it"))
    } else if name.trim() != name {
        Err(Invalid::new(format!("{} starts or ends with a space", quote(name)), "remove the space"))
    } else {
        Ok(())
    }
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(name: &str) -> Result<Self, Invalid> {
                check(name).map(|()| Self(name.into()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name_type!(ContractId);
name_type!(
    /// The `id` of an allocation, incident, reservation, credit or the like.
    FactId
);
name_type!(
    /// A GPU's UUID, or whatever else the inventory calls it.
    GpuId
);
name_type!(
    /// What contracts price, such as `H100`.
    Model
);
name_type!(
    /// Something other than GPU time that has a price, such as `storage`.
    ItemName
);
name_type!(NodeId);
name_type!(Rack);
name_type!(Site);
name_type!(
    /// One run of one collector. Its batches are numbered within it.
    StreamId
);

impl GpuId {
    /// An id that gpuledger makes itself. It is not checked, so build it with [`id_part`].
    pub(crate) fn made_up(id: &str) -> Self {
        Self(id.into())
    }
}

impl Site {
    /// The site that the inventory's free text names, if it names one.
    pub(crate) fn named(text: &str) -> Option<Self> {
        if text.is_empty() { None } else { text.trim().parse().ok() }
    }
}

impl FactId {
    /// Like [`GpuId::made_up`]. An empty id becomes `-`.
    pub(crate) fn made_up(id: &str) -> Self {
        Self(if id.is_empty() { "-" } else { id }.into())
    }
}

impl Model {
    pub(super) fn built_in(name: &'static str) -> Self {
        Self(name.into())
    }
}

const ID_PART_BYTES_MAX: usize = 48;

/// Makes `text` fit to be a part of an id. If it has to be shortened or lose characters, a checksum is
/// appended to keep different texts apart.
pub fn id_part(text: &str) -> String {
    let is_plain = |character: &char| character.is_ascii_alphanumeric() || "._-".contains(*character);
    let kept: String = text.chars().filter(is_plain).take(ID_PART_BYTES_MAX).collect();
    let checksum = text.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(257).wrapping_add(byte.into()));
    if kept == text { kept } else { format!("{kept}-{checksum:08x}") }
}

/// `text` with any character but a letter, a digit or one of `kept` percent-encoded. No two texts give the same.
pub fn percent_encoded(text: &str, kept: &str) -> String {
    let mut encoded = String::new();
    for letter in text.chars() {
        if letter.is_alphanumeric() || kept.contains(letter) {
            encoded.push(letter);
        } else {
            encoded.extend(letter.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        }
    }
    encoded
}
