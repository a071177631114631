//! Keeps tokens out of messages. A server, its webhooks and any proxy may quote what they were sent.

const MASK: &str = "[token]";

/// Masks whatever follows `Bearer`, and anything in the form of a JSON Web Token.
pub fn without_tokens(message: &str) -> String {
    let ends_word = |letter: char| !letter.is_ascii_alphanumeric() && !"-._~+/=".contains(letter);
    let (mut masked, mut before) = (String::new(), "");
    for piece in message.split_inclusive(ends_word) {
        let word = piece.strip_suffix(ends_word).unwrap_or(piece);
        let is_token =
            before.ends_with("Bearer ") || word.split_once("eyJ").is_some_and(|(_, rest)| rest.contains('.'));
        masked += if is_token && !word.is_empty() { MASK } else { word };
        masked += &piece[word.len()..];
        before = piece;
    }
    masked
}
