//! All that the command prints. Results go to standard output, progress and errors to standard error.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use anyhow::{Context, Result};
use federation_runtime::terminal::steers_terminal;
use serde::Serialize;
use serde_json::{Value, json};

use super::program::with_own_name;

pub use federation_runtime::terminal::inert;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        write_result(&self.render(value)?)
    }

    /// Prints objects as kubectl takes them: YAML documents, or a JSON `List`.
    pub fn print_objects(self, objects: &[Value]) -> Result<()> {
        if matches!(self, Self::Json) {
            return self.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
        }
        let documents = objects.iter().map(|object| Ok(format!("---\n{}", self.render(object)?)));
        write_result(&documents.collect::<Result<String>>()?)
    }

    /// Renders text that reads back as `value`, and cannot control a terminal.
    pub fn render(self, value: &impl Serialize) -> Result<String> {
        if matches!(self, Self::Yaml) {
            let yaml = serde_saphyr::to_string(value)?;
            // A YAML block has no escapes. JSON has, and is YAML too.
            if !yaml.contains(needs_escape) && !opens_block_with_tab(&yaml) {
                return Ok(yaml);
            }
        }
        let mut text = String::new();
        for character in serde_json::to_string_pretty(value)?.chars() {
            if needs_escape(character) {
                text.push_str(&format!("\\u{:04x}", u32::from(character)));
            } else {
                text.push(character);
            }
        }
        Ok(text + "\n")
    }
}

/// kubectl takes a tab at the start of a block's text for indentation, and refuses it.
fn opens_block_with_tab(yaml: &str) -> bool {
    let lines = yaml.lines().map(|line| line.trim_start_matches(' ')).filter(|line| !line.is_empty());
    let is_header = |line: &str| line.trim_end_matches(['-', '+']).ends_with(['|', '>']);
    lines.clone().zip(lines.skip(1)).any(|(line, next)| is_header(line) && next.starts_with('\t'))
}

/// Whether the character could control a terminal, or is one that kubectl's YAML takes for a line break or refuses.
fn needs_escape(character: char) -> bool {
    (steers_terminal(character) && !matches!(character, '\n' | '\t'))
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Prints a result.
pub fn print(text: impl Display) -> Result<()> {
    write_result(&(with_own_name(&inert_lines(text)) + "\n"))
}

/// Prints text as it is. A reader that has gone, such as `head`, is no failure.
pub fn write_result(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints progress or an error. There is nowhere to report a failure to do so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", with_own_name(&inert_lines(text)));
}

pub fn inert_lines(text: impl Display) -> String {
    text.to_string().split('\n').map(inert).collect::<Vec<_>>().join("\n")
}

/// Quotes text as one word of a POSIX shell, for a command that the user is to run.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
