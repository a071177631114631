//! What a mistyped name may have meant.

/// Below this, two names have too little in common.
const LEAST_LIKENESS: f64 = 0.5;

/// A sentence to end an error with, or nothing. Each candidate is a spelling, and what to suggest for it.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let typed = typed.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|(spelling, name)| (strsim::normalized_damerau_levenshtein(&typed, &spelling.to_lowercase()), name));
    let best =
        scored.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).min_by(|one, other| other.0.total_cmp(&one.0));
    best.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default()
}
