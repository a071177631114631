//! Hash maps whose order is random in each process, but repeats under a seed.

use std::hash::{BuildHasher, DefaultHasher, Hasher};

pub type HashMap<K, V> = std::collections::HashMap<K, V, Salt>;
pub type HashSet<T> = std::collections::HashSet<T, Salt>;

/// A hasher seed from `fastrand`. The standard seed comes from the operating system, which a simulation cannot repeat.
#[derive(Clone)]
pub struct Salt(u64);

impl Default for Salt {
    fn default() -> Self {
        Self(fastrand::u64(..))
    }
}

impl BuildHasher for Salt {
    type Hasher = DefaultHasher;

    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.0);
        hasher
    }
}
