//! All that the command prints. Results go to standard output, progress and errors to standard error.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(value)?,
            Self::Yaml => serde_saphyr::to_string(value)?,
        };
        print(text.trim_end())
    }
}

/// Prints a result. A reader that has gone, such as `head`, is no failure.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", inert_lines(text)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints progress or an error. There is nowhere to report a failure to do so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert_lines(text));
}

/// One line that cannot steer a terminal, for text that comes from a cluster.
pub fn inert(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

fn inert_lines(text: impl Display) -> String {
    text.to_string().split('\n').map(inert).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(inert("\u{1b}[2J\u{9b}x\r\n\u{202e}\"Åse\""), r#"\u{1b}[2J\u{9b}x\r\n\u{202e}"Åse""#);
    }
}
