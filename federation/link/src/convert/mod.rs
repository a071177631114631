//! Between messages and what `deliver` works with. Whatever is read here has come from another machine.

pub(crate) mod orders;
pub(crate) mod questions;
pub(crate) mod sightings;

use federation_runtime::Key;

/// A namespace, and the longest name that an API server takes.
const LONGEST_KEY: usize = 63 + 1 + 1024;

/// Keys end up in paths.
pub(crate) fn read_key(text: &str) -> Result<Key, String> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    let is_segment = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('/');
    match text.len() <= LONGEST_KEY && is_segment(name) && namespace.is_none_or(is_segment) {
        true => Ok(Key::new(namespace, name)),
        false => Err(format!("a message names the object {:?}, which cannot exist", format!("{text:.80}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_possible_name_is_a_key() {
        for text in ["shop/flags", "system:aggregate-to-view"] {
            assert_eq!(read_key(text).unwrap().to_string(), text);
        }
        for text in ["", "/flags", "shop/", "shop/..", "a/b/c", &"x".repeat(2000)] {
            assert!(read_key(text).is_err(), "{text}");
        }
    }
}
