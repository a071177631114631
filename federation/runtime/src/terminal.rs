//! Text from elsewhere, made safe to print.

/// Whether printing the character could move the cursor, or change the colour or direction of text.
pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes control characters, so that text from a cluster prints as one line and cannot steer a terminal.
pub fn inert(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_terminal(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(inert("\u{1b}[2J\u{9b}x\r\n\u{202e}\"Åse\""), r#"\u{1b}[2J\u{9b}x\r\n\u{202e}"Åse""#);
    }
}
