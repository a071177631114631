//! What is read from annotations, tokens and status, which others can write too.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use federation_crds::marks::{
    DIGEST_ANNOTATION, ENROLMENT_ANNOTATION, JOIN_TOKEN_ANNOTATION, MANAGED_LABEL, SOURCE_ANNOTATION,
};
use proptest::prelude::*;
use serde_json::json;

use super::inputs::*;
use crate::{
    common::Digest,
    copy::{CopyMetadata, CopyRecord, Origin, ownership::Integrity},
    fleet::{
        credentials::{Lifetime, TokenClaims},
        enrolment::{AgentRegistration, Applicant, Denial, Invitation},
    },
    inventory::decode_status,
    render::SourceMark,
    status::{Disposition, Entry, State, Summary, compose},
};

fn read(federation: &str, annotation: &str, text: &str) -> CopyRecord {
    let (labels, annotations) = ([(MANAGED_LABEL.into(), "true".into())], [(annotation.into(), text.into())]);
    CopyRecord::read(
        federation,
        CopyMetadata { uid: "uid", labels: &labels.into(), annotations: &annotations.into(), terminating: false },
        Integrity::Drifted { by: None },
    )
}

/// A text, and what damage has made of it.
fn with_damage(whole: impl Strategy<Value = String>) -> impl Strategy<Value = (String, String)> {
    whole.prop_flat_map(|whole| (Just(whole.clone()), damaged(Just(whole))))
}

fn registration(annotations: &[(&str, &str)]) -> AgentRegistration {
    let annotations: BTreeMap<_, _> = annotations.iter().map(|&(key, text)| (key.into(), text.into())).collect();
    AgentRegistration::new("uid", true, &annotations, Some("cluster"))
}

fn enrol(registration: &AgentRegistration, token: &str, key: &[u8], now: i64) -> Result<String, Denial> {
    let enrolment =
        registration.enrol(&Applicant { token, public_key: key, cluster_id: "cluster" }, [].into_iter(), now)?;
    Ok(enrolment.annotation())
}

fn tokens() -> impl Strategy<Value = String> {
    let time = || {
        prop_oneof![(0..2_000_000_000_u64).prop_map(Into::into), any::<u64>().prop_map(Into::into), json_with(&["iat"])]
    };
    let account = json!({"namespace": "system", "serviceaccount": {"name": "a-host", "uid": "1"}});
    let claims = (time(), time())
        .prop_map(move |(iat, exp)| json!({"iat": iat, "exp": exp, "kubernetes.io": account}).to_string());
    let token = |claims: String| format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
    prop_oneof![damaged(claims.clone()).prop_map(token), damaged(claims.prop_map(token))]
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn a_source_mark_reads_as_written_and_only_for_its_federation(uid in "[0-9a-f-]{0,36}", generation: i64) {
        let source = SourceMark::new("fleet".into(), &uid, generation);
        let origin = |federation| read(federation, SOURCE_ANNOTATION, &source.to_string()).origin;
        prop_assert_eq!(origin("fleet"), Origin::Ours { object: source.object, generation });
        prop_assert_eq!([origin("flee"), origin("fleet2")], [(); 2].map(|()| Origin::Elsewhere("fleet".into())));
    }

    #[test]
    fn a_damaged_source_mark_never_makes_a_copy_ours_by_default(text in damaged("(fleet|f{70})/[a-c]{4}/[0-9]{1,3}")) {
        let copy = read("fleet", SOURCE_ANNOTATION, &text);
        let is_well_formed = matches!(text.split('/').collect::<Vec<_>>()[..], ["fleet", _, number] if number.parse::<i64>().is_ok());
        prop_assert_eq!((copy.is_ours(), copy.may_be_ours(true)), (is_well_formed, is_well_formed));
        prop_assert!(!matches!(copy.origin, Origin::Elsewhere(id) if id.chars().count() > 63));
    }

    #[test]
    fn a_digest_reads_as_written((whole, text) in with_damage(any::<[u8; 4]>().prop_map(|content| Digest::of(&content).to_string()))) {
        prop_assert_eq!(Digest::parse(&whole).map(|digest| digest.to_string()), Some(whole));
        if let Some(digest) = read("fleet", DIGEST_ANNOTATION, &text).digest {
            prop_assert_eq!(Digest::parse(&digest.to_string()), Some(digest));
        }
    }

    #[test]
    fn only_the_very_join_token_enrols_and_only_in_time(
        (token, offered) in with_damage("[0-9a-f]{16}"), expires: i64, now: i64,
    ) {
        let annotation = Invitation::new(&token, expires).to_string();
        let expected = if offered != token { Some(Denial::UnknownToken) } else { (now >= expires).then_some(Denial::TokenExpired) };
        prop_assert_eq!(enrol(&registration(&[(JOIN_TOKEN_ANNOTATION, &annotation)]), &offered, b"key", now).err(), expected);
        prop_assert!(!annotation.contains(&token));
    }

    #[test]
    fn damaged_records_of_a_join_admit_no_stranger(
        invitation in damaged(Just(Invitation::new("token", 9).to_string())),
        enrolment in damaged(Just(enrol(&registration(&[(JOIN_TOKEN_ANNOTATION, &Invitation::new("token", 9).to_string())]), "token", b"key", 0).unwrap())),
        subject in damaged("uid/v1:[0-9a-f]{24}|uid/"),
    ) {
        let registration = registration(&[(JOIN_TOKEN_ANNOTATION, &invitation), (ENROLMENT_ANNOTATION, &enrolment)]);
        for guess in ["", "other", &invitation, invitation.split('/').next().unwrap()] {
            prop_assert_eq!(enrol(&registration, guess, b"key", 0), Err(Denial::UnknownToken));
        }
        let issued = registration.enrolment.as_ref().map(|enrolment| registration.subject(enrolment));
        prop_assert_eq!(registration.admit(&subject, "cluster").is_ok(), issued == Some(subject));
    }

    #[test]
    fn the_dates_of_a_member_token_can_be_reckoned_with(token in tokens()) {
        if let Some(TokenClaims { validity, .. }) = TokenClaims::of(&token) {
            // The last day that a timestamp can name.
            prop_assert!(validity.from < validity.until && validity.until.as_secs() < 253_402_214_400);
            prop_assert!(!validity.is_half_spent(validity.from) && validity.is_half_spent(validity.until));
        }
    }

    #[test]
    fn a_token_lifetime_is_one_that_a_server_issues_and_reads_as_written(
        text in damaged("unlimited|([0-9]{1,7}(\\.[0-9]{1,3})?(h|m|s|ms)){1,3}"),
    ) {
        if let Ok(lifetime) = text.parse::<Lifetime>() {
            prop_assert_eq!(lifetime.to_string().parse(), Ok(lifetime));
            let issued = Duration::from_secs(600)..=Duration::from_secs(1 << 32);
            prop_assert!(!matches!(lifetime, Lifetime::Limited(duration) if !issued.contains(&duration)));
        }
    }

    #[test]
    fn whatever_status_is_found_one_write_settles_it(
        stored in damaged((json_with(&["name", "status"]), one_of(&["Pending", "UnknownCluster", "RemovalHeld"])).prop_map(|(remote, reason)| json!({
            "observedGeneration": 1,
            "conditions": [{"type": "Stalled", "status": "True"}, {"type": "Audited", "status": "True"}],
            "clusters": [{"name": "b", "status": reason}, {"name": "a", "createdDigest": "v1:0", "remoteStatus": remote}],
        }).to_string())),
    ) {
        let entry = |name: &str, state| Entry { member: name.into(), wanted: true, disposition: Disposition::Stays, state, observed: None, baseline: Default::default() };
        let summary = Summary { generation: 1, entries: vec![entry("a", State::Finished), entry("b", State::InSync)], ..Summary::default() };
        let written = compose(&decode_status(&stored), &summary, "now").unwrap();
        prop_assert_eq!(compose(&decode_status(&json!(written).to_string()), &summary, "later"), None);
    }
}
