//! The key of an object, as a message names it.

use federation_runtime::Key;

use crate::error::LinkError;

/// A namespace, and the longest name that an API server takes.
const LONGEST_KEY: usize = 63 + 1 + 1024;

/// Reads a key, and refuses one that no object can have, because keys end up in the paths of requests.
pub(crate) fn read_key(text: &str) -> Result<Key, LinkError> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    let is_segment = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('/');
    match text.len() <= LONGEST_KEY && is_segment(name) && namespace.is_none_or(is_segment) {
        true => Ok(Key::new(namespace, name)),
        false => Err(LinkError::ImpossibleKey(format!("{text:.80}"))),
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
