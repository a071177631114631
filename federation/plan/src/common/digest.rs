//! Hashes of content.

use std::fmt;

/// A hash of content, such as a manifest. It is stored on copies, so a change to how it is computed needs a new prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        let mut digest = Self([0; 16]);
        blake3::Hasher::new().update(content).finalize_xof().fill(&mut digest.0);
        digest
    }

    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text.strip_prefix("v1:")?, 16).ok().map(|number| Self(number.to_be_bytes()))
    }

    /// Ten hexadecimal digits, for a person to type.
    pub fn short(self) -> String {
        format!("{:010x}", u128::from_be_bytes(self.0) >> 88)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "v1:{:032x}", u128::from_be_bytes(self.0))
    }
}

/// A short hash, for comparisons in memory only.
pub(crate) fn fingerprint(bytes: &[u8]) -> u64 {
    let mut short = [0; 8];
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut short);
    u64::from_le_bytes(short)
}
