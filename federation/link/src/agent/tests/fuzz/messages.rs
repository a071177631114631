//! Every kind of message, as it is after a journey on which its bytes may have been damaged.

use bytes::Bytes;
use proptest::{option, prelude::*};
use prost::Message;

use super::inputs::*;
use crate::wire::*;

/// Messages have no `Debug`, since they may hold Secrets. A failing case shows their bytes.
#[derive(Clone, PartialEq)]
pub struct Shown<M>(pub M);

impl<M: Message> std::fmt::Debug for Shown<M> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "b\"{}\"", self.0.encode_to_vec().escape_ascii())
    }
}

fn shown<M: Message + Default>(sent: impl Strategy<Value = Shown<M>>) -> impl Strategy<Value = Shown<M>> {
    let bytes = sent.prop_map(|message| message.0.encode_to_vec());
    // Many damaged messages do not decode, which ends a stream. The whole one then takes its place.
    bytes
        .prop_flat_map(|whole| (damaged_bytes(Just(whole.clone())), Just(whole)))
        .prop_map(|(damaged, whole)| Shown(M::decode(&damaged[..]).unwrap_or_else(|_| M::decode(&whole[..]).unwrap())))
}

fn keys() -> impl Strategy<Value = String> {
    prop_oneof![12 => one_of(&["shop/flags", "shop/old", "flags"]), 1 => damaged(one_of(&["shop/flags", "a/.."]))]
}

fn words() -> impl Strategy<Value = String> {
    prop_oneof![damaged(one_of(&["UpdateFailed", "Healthy", "v1:1", "{\"a\":1}"])), Just("é\u{1b}".repeat(2_000))]
}

fn numbers() -> impl Strategy<Value = u32> {
    prop_oneof![8 => Just(2), 2 => 0..4_u32, 1 => Just(u32::MAX)]
}

pub fn spec(plural: &str) -> TypeSpec {
    let (version, kind, federation_id) = ("v1".into(), "ConfigMap".into(), "us".into());
    TypeSpec { version, kind, plural: plural.into(), federation_id, ..TypeSpec::default() }
}

pub fn present(digest: &str, rest: &str) -> DesiredState {
    let json = Some(Bytes::from(format!(r#"{{"metadata":{{"annotations":{{"n":"1"}}{rest}}}"#)));
    DesiredState::Present(Present {
        digest: digest.into(),
        json,
        retained: vec!["/spec/a".into()],
        ..Present::default()
    })
}

fn desired_copies() -> impl Strategy<Value = Shown<DesiredCopy>> {
    let rest = one_of(&["}", r#","name":"flags"},"spec":{"a":1}"#, r#"},"metadata":3"#, r#","annotations":[]}"#]);
    let rest = prop_oneof![3 => rest.clone(), 1 => damaged(rest)];
    let options = damaged(Just(r#"{"propagationPolicy":"Orphan","preconditions":{"uid":"1"}}"#.to_owned()));
    let place = (numbers(), keys(), any::<(u64, i64, [bool; 3])>());
    (place, 0..6_u8, one_of(&["v1:1", "v1:2"]), rest, option::weighted(0.3, options)).prop_map(
        |((subscription, key, (serial, source_generation, flags)), state, digest, rest, options)| {
            let states = [
                None,
                Some(DesiredState::Disown(())),
                Some(DesiredState::Absent(true)),
                Some(DesiredState::Absent(false)),
            ];
            Shown(DesiredCopy {
                subscription,
                key,
                serial,
                source_generation,
                options: Some(ApplyOptions {
                    paused: flags[0] && flags[1],
                    recreate_if_immutable: flags[2],
                    ..ApplyOptions::default()
                }),
                permit: options.map(|options| Permit { removal: Some(Removal::Delete(options)) }),
                state: states.get(usize::from(state)).cloned().unwrap_or_else(|| Some(present(&digest, &rest))),
                ..DesiredCopy::default()
            })
        },
    )
}

pub fn received_desired_copies() -> impl Strategy<Value = Shown<DesiredCopy>> {
    shown(desired_copies())
}

pub fn downs() -> impl Strategy<Value = Shown<Down>> {
    let control = (0..10_u8, numbers(), one_of(&["configmaps", "secrets"])).prop_map(|(kind, subscription, plural)| {
        Shown(Down::from(match kind {
            0 => ToAgent::Begin(()),
            1 => ToAgent::End(()),
            2 => ToAgent::Unsubscribe(subscription),
            3 => ToAgent::CaughtUp(subscription),
            4 => ToAgent::Grant(Grant { ping: subscription.into(), millis: u32::MAX }),
            5 => ToAgent::Refusal(Refusal::new(plural)),
            6 => ToAgent::Checkpoint(subscription.into()),
            7 => ToAgent::Part(Part { is_first: subscription > 0, is_last: subscription != 2, bytes: plural.into() }),
            _ => ToAgent::Subscribe(Subscribe { subscription, spec: Some(spec(&plural)) }),
        }))
    });
    shown(
        prop_oneof![1 => control, 3 => desired_copies().prop_map(|desired| Shown(ToAgent::Desired(desired.0).into()))],
    )
}

fn answers() -> impl Strategy<Value = Shown<Reply>> {
    (0..7_u8, words(), numbers(), any::<i64>()).prop_map(|(kind, text, count, time)| {
        let names = vec![text.clone(); if text.len() < 100 { 300 } else { 2 }];
        let answer = match kind {
            0 => Answer::Failed(text),
            1 => Answer::Object(text),
            2 => Answer::FailingApis(Names { names }),
            3 => Answer::Topology(Topology { zones: names, region: Some(text), nodes: count }),
            5 => Answer::Occupants(Names { names }),
            4 => Answer::Scale(Scale { replicas: count, selector: Some(text) }),
            _ => Answer::Pods(Pods { ready: count, not_ready: count, unschedulable_since: vec![time] }),
        };
        Shown(Reply { number: count.into(), answer: Some(answer) })
    })
}

pub fn received_replies() -> impl Strategy<Value = Shown<Reply>> {
    shown(answers())
}

pub fn received_questions() -> impl Strategy<Value = Shown<Question>> {
    shown((damaged(keys()), any::<bool>()).prop_map(|(key, of_scale)| {
        let reference = ObjectRef { version: "v1".into(), plural: "pods".into(), key, ..ObjectRef::default() };
        let query = if of_scale { Query::Scale(reference) } else { Query::Object(reference) };
        Shown(Question { query: Some(query), ..Question::default() })
    }))
}

pub fn ups() -> impl Strategy<Value = Shown<Up>> {
    let place = (numbers(), keys(), 0..4_u64, -1..7_i32, any::<bool>());
    let statuses = (place, option::weighted(0.3, words()), option::of(words())).prop_map(
        |((subscription, key, serial, progress, has_copy), problem, known_fingerprint)| {
            let problem = problem.map(|text| Problem {
                reason: text.clone(),
                message: text,
                held_for: vec!["InUse".into(), "NewerCopy".into()],
                stalled: true,
            });
            let observed = Some(Observed {
                health: known_fingerprint.clone(),
                message: known_fingerprint.clone(),
                status: known_fingerprint,
                ..Observed::default()
            });
            let status = CopyStatus { subscription, key, serial, progress, problem, observed, ..CopyStatus::default() };
            Shown(Up::from(ToManager::Status(CopyStatus { has_copy, ..status })))
        },
    );
    let others = (0..5_u8, numbers(), keys()).prop_map(|(kind, subscription, key)| {
        Shown(Up::from(match kind {
            0 => ToManager::Ping(subscription.into()),
            1 => ToManager::Listed(subscription),
            2 => ToManager::Hello(Hello::new(&key, &key, None)),
            3 => ToManager::Checkpoint(subscription.into()),
            _ => ToManager::ManifestRequest(ManifestRequest { subscription, key }),
        }))
    });
    shown(
        prop_oneof![4 => statuses, 2 => others, 1 => answers().prop_map(|reply| Shown(ToManager::Reply(reply.0).into()))],
    )
}
