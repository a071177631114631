//! Tables and colour. Text is made inert here, before any escape of ours is put around it.

use std::{
    env,
    io::{IsTerminal, stdout},
};

use anyhow::Result;
use federation_plan::status::{DisplayStatus, Level};

use super::output::{inert, write_result};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

pub struct Cell(pub String, pub Style);

impl<Text: Into<String>> From<Text> for Cell {
    fn from(text: Text) -> Self {
        Self(text.into(), Style::Plain)
    }
}

impl From<&DisplayStatus> for Style {
    fn from(status: &DisplayStatus) -> Self {
        match status.level {
            Level::Ok if status.is_not_judged() => Self::Plain,
            Level::Ok => Self::Good,
            Level::Waiting => Self::Warning,
            Level::Problem => Self::Bad,
        }
    }
}

/// Whether standard output is a terminal whose cursor can be moved.
pub fn is_terminal() -> bool {
    stdout().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Escapes one line, and colours it if standard output takes colour.
pub fn paint(text: &str, style: Style) -> String {
    let code = match style {
        Style::Plain => return inert(text),
        Style::Strong => "1",
        Style::Good => "32",
        Style::Warning => "33",
        Style::Bad => "31",
    };
    static HAS_COLOUR: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));
    if *HAS_COLOUR { format!("\x1b[{code}m{}\x1b[0m", inert(text)) } else { inert(text) }
}

pub fn heading<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Cell> {
    names.into_iter().map(|name| Cell(name.into(), Style::Strong)).collect()
}

/// One line for each row, with the columns aligned.
pub fn table(rows: impl IntoIterator<Item: IntoIterator<Item: Into<Cell>>>) -> Vec<String> {
    let rows: Vec<Vec<Cell>> = rows.into_iter().map(|row| row.into_iter().map(Into::into).collect()).collect();
    let width = |Cell(text, _): &Cell| inert(text).chars().count();
    let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> =
        columns.map(|at| rows.iter().filter_map(|row| row.get(at)).map(width).max().unwrap_or(0)).collect();
    let line = |row: &Vec<Cell>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, room)| paint(&cell.0, cell.1) + &" ".repeat(room - width(cell) + 3));
        String::from_iter(cells).trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Prints lines without escaping them, so each must have come from [`paint`] or [`table`].
pub fn show(lines: &[String]) -> Result<()> {
    write_result(&(lines.join("\n") + "\n"))
}
