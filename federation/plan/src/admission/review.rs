//! The findings about one object.

use crate::{common::did_you_mean, fleet::Cluster, limits::FOUND};

/// The findings about one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// What cannot work.
    pub faults: Vec<String>,
    /// What may be a mistake.
    pub doubts: Vec<String>,
}

impl Review {
    pub fn fault(&mut self, message: impl Into<String>) {
        add_once(&mut self.faults, message.into());
    }

    pub fn doubt(&mut self, message: impl Into<String>) {
        add_once(&mut self.doubts, message.into());
    }

    /// Makes doubts of the faults that the object had `before`, so that they block no other edit.
    #[must_use]
    pub fn excusing(mut self, before: &Self) -> Self {
        let mut old: Vec<_> = before.faults.iter().map(|fault| without_positions(fault)).collect();
        let is_old = |fault: &mut String| {
            let fault = without_positions(fault);
            old.iter().position(|old| *old == fault).map(|index| old.swap_remove(index)).is_some()
        };
        let excused: Vec<_> = self.faults.extract_if(.., is_old).collect();
        self.doubts.splice(..0, excused);
        self
    }
}

/// Bounds the faults and the doubts. Nobody would read more, and finding repeats among them would take long.
pub(super) const MOST_FINDINGS: usize = 200;

fn add_once(all: &mut Vec<String>, message: String) {
    if all.len() < MOST_FINDINGS && !all.contains(&message) {
        all.push(message);
    }
}

/// The message without list indexes and figures, so that a fault stays the same when an edit moves it or changes its
/// size.
fn without_positions(message: &str) -> String {
    let message =
        [" (its length is ", FOUND].iter().fold(message, |text, figure| text.split(figure).next().unwrap_or(text));
    message.split('[').map(|piece| piece.trim_start_matches(|letter: char| letter.is_ascii_digit())).collect()
}

pub(super) fn not_a_member(place: &str, name: &str, members: Option<&[Cluster]>) -> String {
    let hint = did_you_mean(name, members.into_iter().flatten().map(|member| &*member.name));
    format!("{place} names {name:?}, which is not a member{hint}; join it, or correct the name")
}
