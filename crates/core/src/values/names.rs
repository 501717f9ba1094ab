//! Identifiers that users choose. Each has its own type, so a node cannot stand in for a GPU.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::invalid::{Invalid, quote};

const NAME_BYTES_MAX: usize = 200;

/// Every batch is full of names, so the usual ones are told by their bytes.
pub(crate) fn has_control(text: &str) -> bool {
    !text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte))
        && text.chars().any(char::is_control)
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
name_type!(NodeId);
name_type!(Rack);
name_type!(Site);
name_type!(
    /// One run of one collector. Its batches are numbered within it.
    StreamId
);

impl GpuId {
    /// For an id whose parts are already fit for one, here and below.
    pub(crate) fn made_up(id: &str) -> Self {
        Self(id.into())
    }
}

impl FactId {
    pub(crate) fn made_up(id: &str) -> Self {
        Self(if id.is_empty() { "-" } else { id }.into())
    }
}

impl Model {
    pub(crate) fn built_in(name: &'static str) -> Self {
        Self(name.into())
    }
}

const ID_PART_BYTES_MAX: usize = 48;

/// `text` as a part of an id. One that is too long or odd ends in a checksum, to keep it apart.
pub fn id_part(text: &str) -> String {
    let is_plain = |it: &char| it.is_ascii_alphanumeric() || "._-".contains(*it);
    let kept: String = text.chars().filter(is_plain).take(ID_PART_BYTES_MAX).collect();
    let sum = text.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(257).wrapping_add(byte.into()));
    if kept == text { kept } else { format!("{kept}-{sum:08x}") }
}
