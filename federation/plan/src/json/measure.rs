//! Measures JSON as text, so that what is too deep or too large need never be decoded.

/// How many maps and lists lie within each other at the deepest place.
pub(crate) fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string, mut is_escaped) = (0_usize, 0, false, false);
    for &byte in json.as_bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// About how much memory the JSON takes once all of it is decoded.
pub(crate) fn weight(json: &str) -> usize {
    const BYTES_PER_VALUE: usize = 64;
    json.len() + BYTES_PER_VALUE * memchr::memchr3_iter(b',', b'{', b'[', json.as_bytes()).count()
}

/// The most that a byte of our JSON can take in an API server's.
pub(crate) const WIDEST_ESCAPE: usize = r"\u003c".len();

/// The length of our JSON once an API server has stored it, which escapes more than we do.
pub(crate) fn stored_length(json: &str) -> usize {
    let escaped = json.matches(['<', '>', '&', '\u{2028}', '\u{2029}']);
    json.len() + escaped.map(|letter| WIDEST_ESCAPE - letter.len()).sum::<usize>()
}
