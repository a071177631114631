//! Keeps secrets out of errors. A server, its webhooks and any proxy may quote what they were sent.

use crate::ApiError;

/// Those of an API server. A webhook may give any text as its reason.
const REASONS: &str = "AlreadyExists BadRequest Conflict Expired Forbidden Gone InternalError Invalid MethodNotAllowed \
    NotAcceptable NotFound RequestEntityTooLarge ServerTimeout ServiceUnavailable Timeout TooManyRequests Unauthorized \
    UnsupportedMediaType";
/// How an API server begins a webhook's refusal.
const WEBHOOK: &str = "admission webhook \"";
const MASK: &str = "[token]";

impl ApiError {
    /// The message without the server's own words, which can echo the values that were sent.
    pub fn without_values(&self) -> String {
        let Some(status) = self.status() else {
            return self.to_string();
        };
        let mut text = format!("the server answered {}", status.code);
        if REASONS.split(' ').any(|known| known == status.reason) {
            text = format!("{text} {}", status.reason);
        }
        let is_path = |field: &str| !field.is_empty() && field.len() < 300 && !field.contains([' ', '"', '{']);
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let fields: Vec<&str> = causes.map(|cause| cause.field.as_str()).filter(|field| is_path(field)).collect();
        // The server vouches for a webhook's name, and passes its causes on unread.
        if let Some((name, _)) = status.message.strip_prefix(WEBHOOK).and_then(|rest| rest.split_once('"')) {
            text = format!("{text} from the admission webhook \"{name:.253}\"");
        } else if !fields.is_empty() {
            text = format!("{text} for {}", fields.join(", "));
        }
        format!("{text} (its message is withheld because it may hold secret values)")
    }

    /// The failure of a read of `path`, without the server's words if it may have had Secrets before it.
    #[must_use]
    pub fn of_reading(self, path: &str) -> Self {
        // These come before any object is read, and their words name the remedy.
        if !plural_in(path).ends_with("secrets") || matches!(self.code(), Some(401 | 403 | 404 | 410 | 429)) {
            return self;
        }
        let message = self.without_values();
        match self {
            Self::Refused(mut status) => {
                status.message = message;
                Self::Refused(status)
            }
            other => other,
        }
    }
}

fn plural_in(path: &str) -> &str {
    let segments: Vec<_> = path.split('?').next().unwrap_or_default().split('/').skip(1).collect();
    let (["api", _, within @ ..] | ["apis", _, _, within @ ..]) = &segments[..] else { return "" };
    match within {
        ["namespaces", _, plural, ..] | [plural, ..] => plural,
        [] => "",
    }
}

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

#[cfg(test)]
mod tests {
    use http::StatusCode;
    use serde_json::{Value, json};

    use super::*;

    fn refusal(code: u16, status: &Value) -> ApiError {
        ApiError::refusal(StatusCode::from_u16(code).unwrap(), status.to_string().as_bytes())
    }

    #[test]
    fn withholding_values_keeps_only_what_the_server_itself_has_named() {
        let causes = json!([{"field": "data[password]", "message": "hunter2"}, {"field": "{\"a\": \"hunter2\"}"}]);
        let invalid = json!({"message": "Invalid value: hunter2", "reason": "Invalid", "details": {"causes": causes}});
        let denied = json!({
            "message": "admission webhook \"policy.example.com\" denied the request: \"hunter2\"",
            "reason": "hunter", "details": {"causes": [{"field": "hunter2"}]},
        });
        for (status, expected) in [
            (invalid, "422 Invalid for data[password] ("),
            (denied, "422 from the admission webhook \"policy.example.com\" ("),
        ] {
            let text = refusal(422, &status).without_values();
            assert!(text.contains(expected) && !text.contains("hunter"), "{text}");
        }
    }

    #[test]
    fn a_failed_read_of_secrets_is_quoted_only_where_no_object_was_read() {
        for (path, code, is_quoted) in [
            ("/api/v1/secrets?limit=250", 500, false),
            ("/api/v1/namespaces/shop/secrets/login", 502, false),
            ("/apis/types.kubefed.io/v1beta1/namespaces/shop/federatedsecrets", 500, false),
            ("/api/v1/secrets", 403, true),
            ("/api/v1/namespaces/external-secrets", 500, true),
            ("/api/v1/namespaces/external-secrets/configmaps/secrets", 500, true),
            ("/healthz", 500, true),
        ] {
            let error = refusal(code, &json!({"message": "hunter2"})).of_reading(path);
            assert_eq!((error.to_string().contains("hunter2"), error.code()), (is_quoted, Some(code)), "{path}");
        }
    }

    #[test]
    fn no_refusal_quotes_a_token() {
        for (message, expected) in [
            ("no \"Authorization: Bearer a1-b2\" here", "no \"Authorization: Bearer [token]\" here"),
            ("é token=eyJhbGc.eyJpYXQ.c2ln, expired", "é [token], expired"),
            ("invalid bearer token; try Bearer ", "invalid bearer token; try Bearer "),
        ] {
            assert_eq!(refusal(401, &json!({"message": message})).to_string(), expected);
        }
    }
}
