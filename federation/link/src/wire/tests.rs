//! Pins the wire format. Released agents and managers send these bytes, and agents store some of them.
//!
//! A new field gets a line here. The bytes of an existing line never change.

use prost::Message;

use super::*;

#[track_caller]
fn assert_encodes_as<M: Message + Default + PartialEq>(message: &M, expected: &str, field: &str) {
    let bytes = message.encode_to_vec();
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, expected, "{field}");
    assert!(M::decode(&bytes[..]).unwrap() == *message, "{field}");
}

/// Checks the encoding of each field alone, so that two fields of one type cannot swap their tags unnoticed.
macro_rules! pin {
    ($message:ident { $($field:ident: $value:expr => $hex:literal,)* }) => {$(
        let mut message = $message::default();
        message.$field = $value;
        assert_encodes_as(&message, $hex, stringify!($message.$field = $value));
    )*};
}

#[test]
fn every_field_keeps_its_tag_and_encoding() {
    pin!(Down {
        message: Some(ToAgent::Welcome(Welcome::default())) => "0a00",
        message: Some(ToAgent::Refusal(Refusal::default())) => "1200",
        message: Some(ToAgent::Trust(Trust::default())) => "1a00",
        message: Some(ToAgent::Rekey(())) => "2200",
        message: Some(ToAgent::Grant(Grant::default())) => "2a00",
        message: Some(ToAgent::Begin(())) => "3200",
        message: Some(ToAgent::End(())) => "3a00",
        message: Some(ToAgent::Subscribe(Subscribe::default())) => "4200",
        message: Some(ToAgent::Desired(DesiredCopy::default())) => "4a00",
        message: Some(ToAgent::CaughtUp(u32::MAX)) => "50ffffffff0f",
        message: Some(ToAgent::Unsubscribe(u32::MAX)) => "58ffffffff0f",
        message: Some(ToAgent::Question(Question::default())) => "6200",
        message: Some(ToAgent::Reply(Reply::default())) => "6a00",
        message: Some(ToAgent::Part(Part::default())) => "7200",
        message: Some(ToAgent::Checkpoint(u64::MAX)) => "78ffffffffffffffffff01",
    });
    pin!(Up {
        message: Some(ToManager::Hello(Hello::default())) => "0a00",
        message: Some(ToManager::PublicKey(vec![255])) => "1201ff",
        message: Some(ToManager::Ping(u64::MAX)) => "18ffffffffffffffffff01",
        message: Some(ToManager::Status(CopyStatus::default())) => "2200",
        message: Some(ToManager::ManifestRequest(ManifestRequest::default())) => "2a00",
        message: Some(ToManager::Listed(u32::MAX)) => "30ffffffff0f",
        message: Some(ToManager::Reply(Reply::default())) => "3a00",
        message: Some(ToManager::Inquiry(Inquiry::default())) => "4200",
        message: Some(ToManager::Checkpoint(u64::MAX)) => "48ffffffffffffffffff01",
    });
    pin!(Part {
        is_first: true => "0801",
        is_last: true => "1001",
        bytes: vec![255].into() => "1a01ff",
    });
    pin!(Hello {
        oldest_version: u32::MAX => "08ffffffff0f",
        newest_version: u32::MAX => "10ffffffff0f",
        release: "a".into() => "1a0161",
        member: "a".into() => "220161",
        cluster_id: "a".into() => "2a0161",
        enrolment: Some(Enrolment::default()) => "3200",
        readmission_key: vec![255] => "3a01ff",
    });
    pin!(Enrolment {
        token: "a".into() => "0a0161",
        public_key: vec![255] => "1201ff",
    });
    pin!(Welcome {
        version: u32::MAX => "08ffffffff0f",
        release: "a".into() => "120161",
    });
    pin!(Refusal {
        message: "a".into() => "0a0161",
        revoked: true => "1001",
        has_expired: true => "1801",
    });
    pin!(Trust {
        authorities: "a".into() => "0a0161",
        certificate: Some("a".into()) => "120161",
    });
    pin!(Grant {
        ping: u64::MAX => "08ffffffffffffffffff01",
        millis: u32::MAX => "10ffffffff0f",
    });
    pin!(Subscribe {
        subscription: u32::MAX => "08ffffffff0f",
        spec: Some(TypeSpec::default()) => "1200",
    });
    pin!(TypeSpec {
        group: "a".into() => "0a0161",
        version: "a".into() => "120161",
        kind: "a".into() => "1a0161",
        plural: "a".into() => "220161",
        namespace: Some("a".into()) => "2a0161",
        federation_id: "a".into() => "320161",
        adopt_unchecked: true => "3801",
        host_namespaces: true => "4001",
        marked_only: true => "4801",
        collects_status: true => "5001",
        observes_only: true => "5801",
        adoption: Some(Adoption::default()) => "6200",
        health: Some("a".into()) => "a2010161",
    });
    pin!(Adoption {
        adopt: true => "0801",
        overwrite: true => "1001",
    });
    pin!(DesiredCopy {
        subscription: u32::MAX => "08ffffffff0f",
        key: "a".into() => "120161",
        serial: u64::MAX => "18ffffffffffffffffff01",
        known_fingerprint: 1 => "210100000000000000",
        high_priority: true => "2801",
        source_uid: "a".into() => "320161",
        source_generation: -2 => "38feffffffffffffffff01",
        options: Some(ApplyOptions::default()) => "4200",
        permit: Some(Permit::default()) => "4a00",
        state: Some(DesiredState::Present(Present::default())) => "5200",
        state: Some(DesiredState::Absent(true)) => "5801",
        state: Some(DesiredState::Disown(())) => "6200",
        ignored_fields: vec!["a".into(); 2] => "6a01616a0161",
    });
    pin!(Present {
        digest: "a".into() => "0a0161",
        json: Some(vec![255].into()) => "1201ff",
        version: "a".into() => "1a0161",
        retained: vec!["a".into(); 2] => "220161220161",
        ran: true => "2801",
        namesake: true => "3001",
        succeeded: true => "3801",
        follows: true => "4001",
    });
    pin!(ApplyOptions {
        paused: true => "0801",
        paused_on_cluster: true => "1001",
        recreate_unchecked: true => "1801",
        undo_hand_edits: true => "2001",
        overrules_newer: true => "2801",
        recreate_if_immutable: true => "3001",
        overwrite: true => "3801",
        orphans_dependents: true => "4001",
        approved: vec!["a".into(); 2] => "4a01614a0161",
        paused_for_ignored_fields: true => "5001",
        ignore_unknown_fields: true => "5801",
    });
    pin!(Permit {
        removal: Some(Removal::Delete("a".into())) => "0a0161",
        removal: Some(Removal::Orphan(())) => "1200",
    });
    pin!(ManifestRequest {
        subscription: u32::MAX => "08ffffffff0f",
        key: "a".into() => "120161",
    });
    pin!(CopyStatus {
        subscription: u32::MAX => "08ffffffff0f",
        key: "a".into() => "120161",
        serial: u64::MAX => "18ffffffffffffffffff01",
        progress: Progress::Pending.into() => "",
        progress: Progress::InSync.into() => "2001",
        progress: Progress::Finished.into() => "2002",
        progress: Progress::Gone.into() => "2003",
        progress: Progress::AwaitingPermit.into() => "2004",
        problem: Some(Problem::default()) => "2a00",
        has_copy: true => "3001",
        observed: Some(Observed::default()) => "3a00",
    });
    pin!(Problem {
        reason: "a".into() => "0a0161",
        message: "a".into() => "120161",
        stalled: true => "1801",
        held_for: vec!["a".into(); 2] => "220161220161",
    });
    pin!(Observed {
        health: Some("a".into()) => "0a0161",
        message: Some("a".into()) => "120161",
        status: Some("a".into()) => "1a0161",
        ran: Some("a".into()) => "220161",
        repair: Some(Repair::default()) => "2a00",
        ignored_fields: vec!["a".into(); 2] => "320161320161",
        has_replicas: Some(true) => "3801",
        knows_type_health: true => "a00101",
        may_lag: true => "a80101",
    });
    pin!(Repair {
        at: -2 => "08feffffffffffffffff01",
        by: Some("a".into()) => "120161",
        deleted: true => "1801",
    });
    pin!(StoredType {
        spec: Some(TypeSpec::default()) => "0a00",
        copies: vec![DesiredCopy::default(); 2] => "12001200",
    });
    pin!(Question {
        number: u64::MAX => "08ffffffffffffffffff01",
        deadline_millis: u32::MAX => "10ffffffff0f",
        query: Some(Query::Probe(())) => "1a00",
        query: Some(Query::Topology(())) => "2200",
        query: Some(Query::Object(ObjectRef::default())) => "2a00",
        query: Some(Query::Scale(ObjectRef::default())) => "3200",
        query: Some(Query::Pods(PodSelector::default())) => "3a00",
        query: Some(Query::FailingApis(())) => "4200",
        query: Some(Query::NamespaceOccupants(NamespaceRef::default())) => "4a00",
        query: Some(Query::DefinitionOccupants("a".into())) => "520161",
        query: Some(Query::KeptCopies("a".into())) => "5a0161",
        query: Some(Query::Upgrade(Upgrade::default())) => "6200",
        query: Some(Query::DryRun(Box::default())) => "6a00",
        query: Some(Query::Copies(TypeSpec::default())) => "7200",
        query: Some(Query::OwnObjects(NamespaceRef::default())) => "7a00",
        query: Some(Query::DependentClaims(Owner::default())) => "820100",
        query: Some(Query::OtherKeptCopies(OtherKeptCopies::default())) => "8a0100",
        query: Some(Query::UncheckedCopies(TypeSpec::default())) => "a20100",
    });
    pin!(OtherKeptCopies {
        namespace: "a".into() => "0a0161",
        judged: vec!["a".into(); 2] => "120161120161",
    });
    pin!(Owner {
        group: "a".into() => "0a0161",
        kind: "a".into() => "120161",
        key: "a".into() => "1a0161",
    });
    pin!(DryRun {
        spec: Some(TypeSpec::default()) => "0a00",
        desired: Some(DesiredCopy::default()) => "1200",
    });
    pin!(Inquiry {
        member: "a".into() => "0a0161",
        question: Some(Question::default()) => "1200",
    });
    pin!(Upgrade {
        policy: "a".into() => "0a0161",
        image: Some("a".into()) => "120161",
    });
    pin!(NamespaceRef {
        name: "a".into() => "0a0161",
        federation_id: "a".into() => "120161",
    });
    pin!(ObjectRef {
        group: "a".into() => "0a0161",
        version: "a".into() => "120161",
        plural: "a".into() => "1a0161",
        key: "a".into() => "220161",
    });
    pin!(PodSelector {
        namespace: "a".into() => "0a0161",
        selector: "a".into() => "120161",
    });
    pin!(Reply {
        number: u64::MAX => "08ffffffffffffffffff01",
        answer: Some(Answer::Failed("a".into())) => "120161",
        answer: Some(Answer::Healthy("a".into())) => "1a0161",
        answer: Some(Answer::Unhealthy(Names::default())) => "2200",
        answer: Some(Answer::Topology(Topology::default())) => "2a00",
        answer: Some(Answer::Absent(())) => "3200",
        answer: Some(Answer::Object("a".into())) => "3a0161",
        answer: Some(Answer::Scale(Scale::default())) => "4200",
        answer: Some(Answer::Pods(Pods::default())) => "4a00",
        answer: Some(Answer::FailingApis(Names::default())) => "5200",
        answer: Some(Answer::Occupants(Names::default())) => "5a00",
        answer: Some(Answer::Upgraded(true)) => "6001",
    });
    pin!(Topology {
        zones: vec!["a".into(); 2] => "0a01610a0161",
        region: Some("a".into()) => "120161",
        nodes: u32::MAX => "18ffffffff0f",
    });
    pin!(Scale {
        replicas: u32::MAX => "08ffffffff0f",
        selector: Some("a".into()) => "120161",
    });
    pin!(Pods {
        ready: u32::MAX => "08ffffffff0f",
        not_ready: u32::MAX => "10ffffffff0f",
        unschedulable_since: vec![-2; 2] => "1a14feffffffffffffffff01feffffffffffffffff01",
    });
    pin!(Names {
        names: vec!["a".into(); 2] => "0a01610a0161",
    });
}
