//! Suggests what a mistyped name may have meant.

use federation_plan::nearest;

/// A sentence to end an error with, or nothing. Each candidate is a spelling, and what to suggest for it.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    nearest(typed, candidates).map(|name| format!(" Did you mean {name}?")).unwrap_or_default()
}
