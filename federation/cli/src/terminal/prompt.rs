//! Asks the user to confirm a deletion.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, bail};

use super::output;

/// Prints the question, and returns the line that the user types.
///
/// Without a terminal this fails, and says that `--yes` would do `action`.
pub fn ask(question: &str, action: &str) -> Result<String> {
    if !stdin().is_terminal() {
        bail!("nothing was changed, because there is no terminal to ask on\nTo {action}, add --yes.");
    }
    output::note(question);
    let mut typed = String::new();
    stdin().read_line(&mut typed).context("cannot read the answer")?;
    Ok(typed.trim().to_owned())
}
