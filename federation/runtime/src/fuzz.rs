//! Hostile input for the parsers of flags, files and refusals.

#[path = "../../../tests/fuzz/inputs.rs"]
mod inputs;

use std::time::{Duration, Instant};

use proptest::prelude::*;
use serde_json::{Value, json};

use self::inputs::*;
use crate::{
    client::ApiError,
    config::{flags::Period, input::documents},
    server::Address,
};

const UNITS: [(&str, u64); 7] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// In Go's notation, and in nanoseconds.
fn durations() -> impl Strategy<Value = (String, u128)> {
    let part = (prop_oneof![0..100_u64, 0..3_000_000_u64], 0..4_u64, prop::sample::select(&UNITS[..]));
    prop::collection::vec(part, 1..4).prop_map(|parts| {
        parts.into_iter().fold((String::new(), 0), |(text, sum), (whole, quarters, (unit, nanos))| {
            let fraction = ["", ".25", ".5", ".750"][quarters as usize];
            (format!("{text}{whole}{fraction}{unit}"), sum + u128::from(whole * 4 + quarters) * u128::from(nanos) / 4)
        })
    })
}

/// The parser reckons in floating point.
fn is_close(found: Duration, nanos: u128) -> bool {
    found.as_nanos().abs_diff(nanos) <= 3 + nanos / 1_000_000_000_000_000
}

/// Secrets as JSON, in flow style or in block style, and what they decode to.
fn files() -> impl Strategy<Value = (String, Vec<Value>)> {
    let data = json_with(&["a", "key: #", "---", "é"])
        .prop_filter("YAML folds it", |data| !data.to_string().contains('\u{85}'));
    let style = one_of(&["{\"data\": DATA}", "{data: DATA}", "# note\ndata: &a DATA", "data:\r\n  DATA\r"]);
    prop::collection::vec((style, data), 1..4).prop_map(|parts| {
        let texts: Vec<_> = parts.iter().map(|(style, data)| style.replace("DATA", &data.to_string())).collect();
        (texts.join("\n--- # next\n"), parts.into_iter().map(|(_, data)| json!({"data": data})).collect())
    })
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn a_duration_is_the_sum_of_its_parts((text, nanos) in durations()) {
        match text.parse::<Period>() {
            Ok(period) => prop_assert!(is_close(*period, nanos), "{period}"),
            Err(_) => prop_assert!(nanos > i64::MAX as u128 - 10_000),
        }
    }

    #[test]
    fn any_duration_that_is_taken_has_a_number_and_can_be_reckoned_with(text in damaged(prop_oneof![durations().prop_map(|it| it.0), one_of(&["0", "1s"])])) {
        if let Ok(period) = text.parse::<Period>() {
            prop_assert!(text.contains(|letter: char| letter.is_ascii_digit()) && !text.starts_with('-'));
            prop_assert!(Instant::now().checked_add(period.mul_f64(2.0)).is_some());
            prop_assert!(is_close(*period.to_string().parse::<Period>().unwrap(), period.as_nanos()));
        }
    }

    #[test]
    fn an_address_reads_as_written(text in damaged(one_of(&["off", ":8080", "localhost:1", "127.0.0.1:9090", "[::1]:8443"]))) {
        if let Ok(address) = text.parse::<Address>() {
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }

    #[test]
    fn a_file_gives_its_documents_in_any_style((text, expected) in files()) {
        let found: Vec<_> = documents(&text, "it").unwrap().into_iter().map(|document| document.value).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn an_error_in_a_file_has_a_line_and_quotes_no_value(text in damaged(files().prop_map(|it| it.0))) {
        let errors: Vec<_> = match documents(&text, "it") {
            Ok(found) => found.iter().filter_map(|document| document.decode::<u8>().err()).collect(),
            Err(error) => vec![error],
        };
        for error in errors.iter().map(ToString::to_string) {
            prop_assert!(error.contains(", line ") && !error.contains(CANARY) && !error.contains(char::is_control), "{error}");
        }
    }

    #[test]
    fn a_token_is_masked_wherever_a_refusal_quotes_it(
        before in damaged(one_of(&["", "Bearer ", "token="])), after in damaged(one_of(&["", "\"", " is old"])),
        token in one_of(&["Bearer hunter2", "eyJhbGciOiJ9.hunter2.c2ln"]),
    ) {
        let status = json!({"message": format!("{before}{token}{after}")}).to_string();
        let error = ApiError::refusal(http::StatusCode::UNAUTHORIZED, status.as_bytes()).to_string();
        prop_assert!(!error.contains(CANARY), "{error}");
    }
}
