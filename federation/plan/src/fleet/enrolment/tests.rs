use super::{Denial::*, *};

const EXPIRY: i64 = 1_000;

fn invited(uid: &str, token: &str, cluster_id: Option<&str>) -> AgentRegistration {
    let annotations = [(JOIN_TOKEN_ANNOTATION.into(), Invitation::new(token, EXPIRY).to_string())].into();
    AgentRegistration::new(uid, true, &annotations, cluster_id)
}

fn applicant<'a>(token: &'a str, key: &'a str, cluster_id: &'a str) -> Applicant<'a> {
    Applicant { token, public_key: key.as_bytes(), cluster_id }
}

fn enrolled(registration: AgentRegistration, token: &str) -> AgentRegistration {
    let stored = registration.enrol(&applicant(token, "key", "oslo"), [].iter(), 0).unwrap().annotation();
    AgentRegistration { enrolment: Enrolment::parse(&stored), cluster_id: Some("oslo".into()), ..registration }
}

#[test]
fn a_token_serves_one_key_in_one_cluster_until_it_expires() {
    let (fresh, known) = (invited("u", "token", None), invited("u", "token", Some("oslo")));
    let used = enrolled(fresh.clone(), "token");
    let invited_again = AgentRegistration { invitation: Some(Invitation::new("next", EXPIRY)), ..used.clone() };
    let others = [invited("v", "theirs", Some("lima"))];
    for (registration, (token, key, cluster_id), now, expected) in [
        (&fresh, ("token", "key", "oslo"), EXPIRY - 1, None),
        (&fresh, ("token", "key", "oslo"), EXPIRY, Some(TokenExpired)),
        (&fresh, ("theirs", "key", "oslo"), 0, Some(UnknownToken)),
        (&fresh, ("guess", "key", "lima"), EXPIRY, Some(UnknownToken)),
        (&fresh, ("token", "key", "lima"), 0, Some(ClusterTaken)),
        (&known, ("token", "key", "pune"), 0, Some(OtherCluster)),
        (&used, ("token", "key", "oslo"), 0, None),
        (&used, ("token", "key", "oslo"), EXPIRY, Some(TokenExpired)),
        (&used, ("token", "other", "oslo"), 0, Some(TokenUsed)),
        (&invited_again, ("next", "other", "oslo"), 0, None),
        (&invited_again, ("token", "key", "oslo"), 0, Some(UnknownToken)),
        (&AgentRegistration::default(), ("", "", ""), 0, Some(UnknownToken)),
    ] {
        let condition = registration.enrol(&applicant(token, key, cluster_id), others.iter(), now);
        assert_eq!(condition.err(), expected, "{token} {key} {cluster_id} at {now} for {registration:?}");
    }
}

#[test]
fn a_certificate_counts_for_its_own_object_cluster_and_enrolment() {
    let uid = "6f1c1c1e-7a0b-4d53-9c35-0e6f4c1b2a90";
    let registration = enrolled(invited(uid, "token", None), "token");
    let subject = registration.subject(registration.enrolment.as_ref().unwrap());
    assert!(subject.len() <= 64, "X.509 allows no longer common name");
    let invited_again = AgentRegistration { invitation: Some(Invitation::new("next", EXPIRY)), ..registration.clone() };
    for (registration, cluster_id, expected) in [
        (registration.clone(), "oslo", None),
        (registration.clone(), "lima", Some(OtherCluster)),
        (invited_again.clone(), "oslo", None),
        (enrolled(invited_again, "next"), "oslo", Some(Replaced)),
        (AgentRegistration { enrolment: None, ..registration.clone() }, "oslo", Some(Replaced)),
        (AgentRegistration { uid: "recreated".into(), ..registration.clone() }, "oslo", Some(NoMember)),
        (AgentRegistration { is_pull: false, ..registration.clone() }, "oslo", Some(NotPull)),
    ] {
        assert_eq!(registration.admit(&subject, cluster_id).err(), expected, "{cluster_id} for {registration:?}");
    }
    assert_eq!(AgentRegistration::default().admit("", ""), Err(NoMember));
}

#[test]
fn an_approval_readmits_one_key_of_the_agent_that_was_last_connected() {
    let last_contact = Some(LastContact { at: 100, certificate_expiry: 170 });
    let waiting = AgentRegistration { last_contact, ..enrolled(invited("u", "token", None), "token") };
    let subject = waiting.subject(waiting.enrolment.as_ref().unwrap());
    let ask = |registration: &AgentRegistration, (expired, key, cluster_id): (i64, &str, &str)| {
        registration.readmit(&ReadmissionRequest { subject: &subject, expired, cluster_id, public_key: key.as_bytes() })
    };
    let Ok(Readmission::Waits(id)) = ask(&waiting, (170, "new", "oslo")) else { panic!("it needs an approval") };
    let approved = AgentRegistration { approved_request: Some(id), ..waiting.clone() };
    let seen = |at, certificate_expiry| AgentRegistration {
        last_contact: Some(LastContact { at, certificate_expiry }),
        ..approved.clone()
    };
    let joined_again = AgentRegistration { invitation: Some(Invitation::new("next", EXPIRY)), ..approved.clone() };
    for (case, registration, request, expected) in [
        ("approved", approved.clone(), (170, "new", "oslo"), Ok(true)),
        ("another key", approved.clone(), (170, "other", "oslo"), Ok(false)),
        ("a later absence", seen(900, 970), (970, "new", "oslo"), Ok(false)),
        ("it missed its last renewal", approved.clone(), (160, "new", "oslo"), Ok(false)),
        ("it was connected until the expiry", seen(171, 170), (170, "new", "oslo"), Ok(true)),
        ("an earlier certificate", approved.clone(), (99, "new", "oslo"), Err(Superseded)),
        ("it has been readmitted", seen(900, 970), (170, "new", "oslo"), Err(Superseded)),
        ("another cluster", approved.clone(), (170, "new", "lima"), Err(OtherCluster)),
        ("joined again", enrolled(joined_again, "next"), (170, "new", "oslo"), Err(Replaced)),
        ("unjoined", AgentRegistration { uid: "v".into(), ..approved.clone() }, (170, "new", "oslo"), Err(NoMember)),
        ("push", AgentRegistration { is_pull: false, ..approved.clone() }, (170, "new", "oslo"), Err(NotPull)),
    ] {
        assert_eq!(ask(&registration, request).map(|it| it == Readmission::Approved), expected, "{case}");
    }
}
