//! Tells the user how an installation is going.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

pub(super) fn say(line: &str) {
    print(&format!("{line}\n"));
}

/// Gets past the harness of other crates' tests, where a first run would otherwise seem to hang.
fn print(text: &str) {
    if cfg!(test) {
        eprint!("{text}");
    } else {
        let _ = stderr().write_all(text.as_bytes());
    }
}

/// One step: a line that is redrawn on a terminal, and repeated now and then in a log.
pub(super) struct Progress<'a> {
    label: &'a str,
    state: String,
    shown_at: Option<Instant>,
    on_terminal: bool,
}

impl<'a> Progress<'a> {
    pub fn new(label: &'a str) -> Self {
        Self { label, state: String::new(), shown_at: None, on_terminal: stderr().is_terminal() }
    }

    pub fn update(&mut self, state: String) {
        self.state = state;
        let period = Duration::from_millis(if self.on_terminal { 100 } else { 10_000 });
        if self.shown_at.is_none_or(|shown_at| shown_at.elapsed() >= period) {
            self.shown_at = Some(Instant::now());
            self.show(if self.on_terminal { "" } else { "\n" });
        }
    }

    fn show(&self, ending: &str) {
        let erase = if self.on_terminal { "\r\x1b[K" } else { "" };
        print(&format!("{erase}  {}: {}{ending}", self.label, self.state));
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.show("\n");
    }
}
