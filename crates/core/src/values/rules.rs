//! The versions of the rules. A statement is always worked out under the version that issued it.

use std::fmt;

/// A version of the billing rules. `docs/reference/rules.md` says what each version changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rules(u32);

impl Rules {
    pub const V1: Self = Self(1);
    pub const V2: Self = Self(2);
    pub const V3: Self = Self(3);
    pub const V4: Self = Self(4);
    pub const CURRENT: Self = Self::V4;

    /// Reads the version that a statement names. Text that is not a version's number is taken to come from a
    /// later release.
    pub fn named(version: &str) -> Self {
        Self(version.parse().ok().filter(|number| *number > 0).unwrap_or(u32::MAX))
    }

    /// The version's number. The ledger's formats are numbered in step with it.
    pub fn number(self) -> u32 {
        self.0
    }

    /// Whether this release can calculate a statement under this version.
    pub fn is_known(self) -> bool {
        self <= Self::CURRENT
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
