//! Reads one page of a list. A page of large objects has hundreds of mebibytes, so it is never held whole.

use serde::Deserialize;
use serde_json::value::RawValue;

/// Once so much of a page has arrived, its finished items are handed over.
const BATCH_BYTES: usize = 1 << 20;
/// The depth of the commas between items, which lie in a list in the page's map.
const ITEM_DEPTH: usize = 2;

#[derive(Deserialize)]
pub(super) struct Page<'a> {
    pub metadata: Position,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    pub resource_version: String,
    #[serde(default, rename = "continue")]
    pub next_page: String,
}

/// What has arrived of a page, less the items that have been taken. In the end it is a whole page of the last items.
#[derive(Default)]
pub(super) struct PageBuffer {
    bytes: Vec<u8>,
    scanned: usize,
    depth: usize,
    in_string: bool,
    /// Where the first item begins, while the scan is among the items.
    items_start: Option<usize>,
}

impl PageBuffer {
    pub fn push(&mut self, piece: &[u8]) {
        self.bytes.extend_from_slice(piece);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes the finished items as a JSON list, if the buffer is full.
    pub fn take_batch(&mut self) -> Option<Vec<u8>> {
        if self.bytes.len() < BATCH_BYTES { None } else { self.take_items() }
    }

    fn take_items(&mut self) -> Option<Vec<u8>> {
        let last_comma = self.scan()?;
        let start = self.items_start?;
        let items = [b"[", &self.bytes[start..last_comma], b"]"].concat();
        self.scanned -= self.bytes.drain(start..=last_comma).len();
        Some(items)
    }

    /// Scans what is new, and returns where the last comma between items is.
    fn scan(&mut self) -> Option<usize> {
        let mut last_comma = None;
        while let Some(&byte) = self.bytes.get(self.scanned) {
            match byte {
                b'\\' => self.scanned += 1,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == ITEM_DEPTH {
                        let key = self.bytes[..self.scanned].trim_ascii_end().strip_suffix(b":").unwrap_or_default();
                        let is_items = byte == b'[' && key.trim_ascii_end().ends_with(br#""items""#);
                        (self.items_start, last_comma) = (is_items.then_some(self.scanned + 1), None);
                    }
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                b',' if self.depth == ITEM_DEPTH => last_comma = Some(self.scanned),
                _ => {}
            }
            self.scanned += 1;
        }
        last_comma
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_comes_once_and_in_order_wherever_a_page_is_cut() {
        let items = [r#"{"a":"\"],[\\","items":[1,2]}"#, "{}", r#"{"b":[{},{}]}"#, r#"{"c":","}"#];
        let (list, position) = (items.join(","), r#""metadata":{"continue":"next","resourceVersion":"7"}"#);
        for json in [format!(r#"{{{position},"items":[{list}]}}"#), format!(r#"{{"items" : [{list}],{position}}}"#)] {
            for size in 1..=json.len() {
                let (mut buffer, mut seen) = (PageBuffer::default(), Vec::new());
                for piece in json.as_bytes().chunks(size) {
                    buffer.push(piece);
                    let batch = buffer.take_items().unwrap_or(b"[]".into());
                    seen.extend(serde_json::from_slice::<Vec<Box<RawValue>>>(&batch).unwrap());
                }
                let page: Page<'_> = serde_json::from_slice(buffer.bytes()).unwrap();
                let last = page.items.unwrap();
                assert!(size > 1 || last.len() == 1, "{last:?} were held back");
                assert_eq!(Vec::from_iter(seen.iter().map(|it| &**it).chain(last).map(RawValue::get)), items);
                assert_eq!([page.metadata.resource_version, page.metadata.next_page], ["7", "next"]);
            }
        }
    }
}
