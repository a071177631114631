//! Gathers each round's figures, and prints them as a table.

use std::{fmt, time::Duration};

/// One line of the table.
#[derive(Clone, Copy)]
pub struct Measure {
    pub name: &'static str,
    pub decimals: usize,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// The median of the rounds' ratios to the baseline is at most this.
    Ratio(f64),
    /// The median of the rounds is at most this.
    Median(f64),
    /// No round is above this.
    Always(f64),
}

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    notes: Vec<String>,
    /// Goes before the name of each figure that is added.
    pub heading: String,
}

struct Row {
    name: String,
    measure: Measure,
    figures: Vec<f64>,
    /// Empty, or one for each figure.
    baselines: Vec<f64>,
}

impl Report {
    /// Adds one round's figure, with the baseline of the same round.
    pub fn add(&mut self, measure: Measure, figure: f64, baseline: Option<f64>) {
        let name = format!("{}: {}", self.heading, measure.name);
        let index = self.rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            self.rows.push(Row { name, measure, figures: Vec::new(), baselines: Vec::new() });
            self.rows.len() - 1
        });
        self.rows[index].figures.push(figure);
        self.rows[index].baselines.extend(baseline);
    }

    /// Adds a line beneath the table, unless it is there already.
    pub fn note(&mut self, note: String) {
        let note = format!("{}: {note}", self.heading);
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let Measure { decimals, target, .. } = self.measure;
        let ratios: Vec<_> = self.figures.iter().zip(&self.baselines).map(|(figure, base)| figure / base).collect();
        let judged = match target {
            Target::None => None,
            Target::Ratio(limit) => Some((format!("{limit}x"), median(&ratios) <= limit)),
            Target::Median(limit) => Some((limit.to_string(), median(&self.figures) <= limit)),
            Target::Always(limit) => Some((format!("{limit} always"), highest(&self.figures) <= limit)),
        };
        let (target, verdict) =
            judged.map(|(target, met)| (target, if met { "met" } else { "MISSED" })).unwrap_or_default();
        let (figures, baselines) = (spread(&self.figures, decimals), spread(&self.baselines, decimals));
        [self.name.clone(), figures, baselines, spread(&ratios, 2), target, verdict.into()]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let heading = ["median (range) of the rounds", "figure", "floor", "ratio", "at most", ""].map(String::from);
        let lines: Vec<_> = std::iter::once(heading).chain(self.rows.iter().map(Row::cells)).collect();
        let width = |column: usize| lines.iter().map(|cells| cells[column].len()).max().unwrap_or_default();
        for cells in &lines {
            let padded = cells.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
            writeln!(formatter, "{}", Vec::from_iter(padded).join("  ").trim_end())?;
        }
        self.notes.iter().try_for_each(|note| write!(formatter, "\n{note}"))
    }
}

fn spread(values: &[f64], decimals: usize) -> String {
    let Some(lowest) = values.iter().copied().reduce(f64::min) else { return String::new() };
    let [middle, lowest, highest] = [median(values), lowest, highest(values)].map(|it| format!("{it:.decimals$}"));
    if lowest == highest { middle } else { format!("{middle} ({lowest}-{highest})") }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// The value that 99 in 100 do not exceed.
pub fn p99(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * 99).div_ceil(100) - 1]
}

pub fn highest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::MIN, f64::max)
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}
