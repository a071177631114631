//! Pieces of messages: shortened text, lists of names, and suggestions for a mistyped name.

/// Cuts a message to `room` bytes. Control characters become spaces, because messages quote users and servers, and end
/// up in terminals.
pub fn shorten(message: &str, room: usize) -> String {
    const MARK: &str = "...";
    let message = message.replace(char::is_control, " ");
    if message.len() <= room {
        return message;
    }
    format!("{}{MARK}", &message[..message.floor_char_boundary(room.saturating_sub(MARK.len()))])
}

pub(crate) const LIST_BYTES: usize = 200;

/// Joins names for a message, up to [`LIST_BYTES`]. `None` if there are none.
pub(crate) fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: Vec<_> = names.collect();
    (!names.is_empty()).then(|| shorten(&names.join(", "), LIST_BYTES))
}

/// How many paths or claims a message names.
const NAMED: usize = 3;

/// Joins the first few names, in sorted order.
pub(crate) fn some_of(mut names: Vec<String>) -> String {
    names.sort();
    names.dedup();
    if names.len() > NAMED {
        names.truncate(NAMED);
        names.push("and more".into());
    }
    names.join(", ")
}

/// Below this likeness, two names have too little in common.
const LEAST_LIKENESS: f64 = 0.5;

/// Comparing costs the product of two lengths, so only this many characters of a name count.
const COMPARED: usize = 100;

/// The candidate whose spelling is most like `typed`, if any is alike. The first of equals wins.
pub fn nearest<'a, T>(typed: &str, candidates: impl IntoIterator<Item = (&'a str, T)>) -> Option<T> {
    let compared = |name: &str| name.chars().take(COMPARED).collect::<String>().to_lowercase();
    let typed = compared(typed);
    let scored = candidates
        .into_iter()
        .map(|(spelling, candidate)| (strsim::normalized_damerau_levenshtein(&typed, &compared(spelling)), candidate));
    let alike = scored.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS);
    alike.min_by(|one, other| other.0.total_cmp(&one.0)).map(|(_, candidate)| candidate)
}

/// A question to append to a message, such as ` (did you mean "oslo"?)`, or nothing.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let name = nearest(typed, names.into_iter().map(|name| (name, name)));
    name.map(|name| format!(" (did you mean {name:?}?)")).unwrap_or_default()
}
