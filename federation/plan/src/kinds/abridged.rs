//! An OpenAPI document without its paths and descriptions, which are most of its megabytes.
//!
//! It is cut down as it arrives, because an allocator keeps the memory that the whole would once have taken.

/// Collects the document piece by piece.
#[derive(Default)]
pub struct Abridged {
    kept: Vec<u8>,
    depth: usize,
    in_paths: bool,
    in_string: bool,
    in_description: bool,
    after_backslash: bool,
}

impl Abridged {
    /// Takes the next piece of the JSON, which may end anywhere.
    pub fn push(&mut self, piece: &[u8]) {
        for &byte in piece {
            let is_kept = if self.in_string { self.within_string(byte) } else { self.between_strings(byte) };
            if is_kept {
                self.kept.push(byte);
            }
        }
    }

    pub fn json(&self) -> &[u8] {
        &self.kept
    }

    fn within_string(&mut self, byte: u8) -> bool {
        self.in_string = byte != b'"' || self.after_backslash;
        self.after_backslash = byte == b'\\' && !self.after_backslash;
        !(self.in_paths || (self.in_description && self.in_string))
    }

    fn between_strings(&mut self, byte: u8) -> bool {
        let was_in_paths = self.in_paths;
        match byte {
            b'"' => (self.in_string, self.in_description) = (true, self.kept.ends_with(br#""description":"#)),
            b'{' => {
                self.depth += 1;
                self.in_paths |= self.depth == 2 && self.kept.ends_with(br#""paths":"#);
            }
            b'}' => {
                self.depth = self.depth.saturating_sub(1);
                self.in_paths &= self.depth > 1;
            }
            _ => {}
        }
        !(byte.is_ascii_whitespace() || (was_in_paths && self.in_paths))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_paths_and_descriptions_go_wherever_the_pieces_end(text in r#"[a{}"\\ é]{0,6}"#, size in 1..40_usize) {
            let document = |paths: Value, description: &str| {
                let fields = json!({"paths": {"default": text}, "description": {"description": description}});
                json!({"a": text, "paths": paths, "z": {"description": description, "properties": fields}})
            };
            let whole = format!("{:#}", document(json!({&text: {"get": [{"description": text}]}}), &text));
            let mut abridged = Abridged::default();
            whole.as_bytes().chunks(size).for_each(|piece| abridged.push(piece));
            prop_assert_eq!(serde_json::from_slice::<Value>(abridged.json()).unwrap(), document(json!({}), ""));
        }
    }
}
