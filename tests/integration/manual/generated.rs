//! The parts of reference pages that are generated from the code.

use std::{env, fs, ops::Range};

use super::{read, root};

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --workspace --test integration --test usage manual::";

/// The text of a page in `docs/reference` between `<!-- BEGIN GENERATED name -->` and `<!-- END GENERATED -->`.
pub struct Section {
    pub page: &'static str,
    pub name: &'static str,
}

/// Whether this run rewrites the sections, in place of checking them.
pub fn is_updating() -> bool {
    env::var_os("UPDATE_DOCS").is_some()
}

impl Section {
    pub fn has(&self, text: &str) -> bool {
        let page = read(self.path());
        page[self.range_in(&page)].trim() == text.trim()
    }

    /// Fails unless the section has this text. With `UPDATE_DOCS`, writes the text first.
    #[track_caller]
    pub fn expect(&self, text: &str) {
        if is_updating() && !self.has(text) {
            let mut page = read(self.path());
            page.replace_range(self.range_in(&page), &format!("\n\n{}\n\n", text.trim()));
            fs::write(root().join(self.path()), page).unwrap();
        }
        let page = read(self.path());
        let difference = similar::TextDiff::from_lines(page[self.range_in(&page)].trim(), text.trim());
        assert!(self.has(text), "{} is stale; run: {REGENERATE}\n{}", self.path(), difference.unified_diff());
    }

    fn path(&self) -> String {
        format!("docs/reference/{}", self.page)
    }

    fn range_in(&self, page: &str) -> Range<usize> {
        let opening = format!("<!-- BEGIN GENERATED {} -->", self.name);
        let start = page.find(&opening).unwrap_or_else(|| panic!("{} lacks {opening}", self.page)) + opening.len();
        start..start + page[start..].find("<!-- END GENERATED -->").expect("the section has an end")
    }
}

/// A Markdown table. A cell is text with code spans, as in a doc comment.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut text = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(N));
    for row in rows {
        text += &format!("| {} |\n", row.map(|cell| escape(&cell)).join(" | "));
    }
    text
}

fn escape(cell: &str) -> String {
    let line = cell.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    let parts = line.split('`').enumerate().map(|(index, part)| {
        let is_code = index % 2 == 1;
        if is_code { part.to_owned() } else { part.replace('<', "\\<").replace('*', "\\*") }
    });
    parts.collect::<Vec<_>>().join("`")
}

/// A line of Rust source, with the doc comment above it.
pub struct Documented<'a> {
    pub line: &'a str,
    pub comment: String,
}

/// The lines of `source` that are not comments.
pub fn documented_lines(source: &str) -> Vec<Documented<'_>> {
    let (mut lines, mut comment) = (Vec::new(), String::new());
    for line in source.lines().map(str::trim) {
        if let Some(text) = line.strip_prefix("///") {
            comment += text;
        } else if !line.is_empty() && !line.starts_with("//") {
            lines.push(Documented { line, comment: std::mem::take(&mut comment) });
        }
    }
    lines
}
