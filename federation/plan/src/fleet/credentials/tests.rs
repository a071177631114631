use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    expiry::{Expiry, ExpiryState, Validity},
    token::{Lifetime, TokenClaims},
};
use crate::testing::seeded;

const ISSUED: Duration = Duration::from_secs(1_800_000_000);
const HOUR: Duration = Duration::from_hours(1);

fn valid_for(length: Duration) -> Validity {
    Validity { from: ISSUED, until: ISSUED + length }
}

fn token(payload: &Value) -> String {
    format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(payload.to_string()))
}

#[test]
fn renewal_comes_at_the_wanted_age_or_sooner_for_a_short_token() {
    for (length, age, owned_for, wait) in
        [(168, 0, None, 24), (168, 20, None, 4), (168, 200, None, 0), (24, 0, None, 6), (168, 30, Some(1), 23)]
    {
        let owned_for = owned_for.map(|hours| hours * HOUR);
        let found = valid_for(length * HOUR).renewal_in(24 * HOUR, ISSUED + age * HOUR, owned_for);
        assert_eq!(found, wait * HOUR, "{length} h long, {age} h old");
    }
}

#[test]
fn the_outlook_says_who_has_to_act() {
    use ExpiryState::*;
    for (requested, age, fails, state, alarms) in [
        (Some(100), 25, false, RenewedAutomatically, false),
        (Some(168), 25, false, LifetimeCapped, false),
        (Some(100), 25, true, RenewalFailed, true),
        (Some(168), 51, false, RenewalOverdue, true),
        (Some(100), 100, true, Expired, true),
        (None, 80, true, NotRenewed, false),
        (None, 81, false, ExpiresSoon, true),
        (None, 101, false, Expired, true),
    ] {
        let expiry = Expiry { validity: valid_for(100 * HOUR), requested: requested.map(|hours| hours * HOUR) };
        let found = ExpiryState::of(expiry, ISSUED + age * HOUR, fails);
        assert_eq!((found, found.needs_attention()), (state, alarms));
    }
}

#[test]
fn only_a_dated_token_of_an_account_has_claims() {
    let account = json!({"namespace": "system", "serviceaccount": {"name": "a-host", "uid": "1"}});
    let claims = TokenClaims::of(&token(&json!({"iat": 5, "exp": 605, "kubernetes.io": account}))).unwrap();
    assert_eq!((claims.account.as_str(), claims.validity.length().as_secs()), ("a-host", 600));
    assert!(!claims.is_same_account(&TokenClaims { account_uid: "2".into(), ..claims.clone() }));

    for dates in
        [json!({}), json!({"iat": 9, "exp": 9}), json!({"iat": -1, "exp": 9}), json!({"iat": 1, "exp": u64::MAX})]
    {
        assert_eq!(Validity::of_token(&token(&dates)), None, "{dates}");
    }
    for other in ["", "opaque", "a.b.c", &token(&json!([1])), &token(&json!({"iat": 5, "exp": 605}))] {
        assert_eq!(TokenClaims::of(other), None, "{other}");
    }
}

#[test]
fn a_lifetime_that_no_server_would_grant_is_refused() {
    for (text, complaint) in [("9m59s", "10m"), ("0", "10m"), ("-1h", "168h"), ("7d", "168h"), ("9999999h", "long")] {
        assert!(text.parse::<Lifetime>().unwrap_err().contains(complaint), "{text}");
    }
    for text in ["unlimited", "168h", "10m", "601s"] {
        assert_eq!(text.parse::<Lifetime>().unwrap().to_string(), text);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_token_that_is_renewed_on_time_keeps_most_of_its_life_and_raises_no_alarm(
        length in 1u64..100_000_000,
        wanted in 1u64..100_000_000,
    ) {
        let validity = valid_for(Duration::from_secs(length));
        let due = ISSUED + validity.renewal_in(Duration::from_secs(wanted), ISSUED, None);
        prop_assert!(due > ISSUED && validity.left(due) >= validity.length() * 3 / 4);
        let expiry = Expiry { validity, requested: Some(168 * HOUR) };
        prop_assert!(!ExpiryState::of(expiry, due, false).needs_attention());
    }
}
