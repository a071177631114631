//! Hostile messages, for their conversion and for each real end of the link.

#[path = "../../../../../../tests/fuzz/inputs.rs"]
mod inputs;
mod messages;

use federation_deliver::{Answer, MAX_PODS, Query, SyncStatus};
use federation_plan::{
    copy::ownership::retaining,
    render::{Preconditions, SourceMark},
};
use federation_runtime::Priority;
use futures::{StreamExt, stream};
use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::{inputs::*, messages::*};
use super::rig::*;
use crate::{
    Pipe,
    convert::{desired, questions, read_key},
    joining::JoinSettings,
    transport::Destination,
    wire::{self, DesiredState, Down, ToAgent, ToManager, Up},
};

fn on_virtual_time(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(test);
}

fn is_inert(text: &str, room: usize) -> bool {
    text.len() <= room && !text.contains(char::is_control)
}

async fn agent_hears(messages: Vec<Shown<Down>>) {
    let cluster = FakeMember::default();
    let process = Process::start(&cluster, &[]);
    let ((to_agent, incoming, _down), (outgoing, mut from_agent)) = (direction(), mpsc::channel::<Up>(10_000));
    let script = async {
        let Some(ToManager::Ping(ping)) = from_agent.recv().await.unwrap().message else { panic!("it pings first") };
        let flags = wire::DesiredCopy {
            subscription: 2,
            key: "shop/flags".into(),
            state: Some(present("v1:1", "}")),
            ..Default::default()
        };
        let open = wire::Subscribe { subscription: 2, spec: Some(spec("configmaps")) };
        let grant = wire::Grant { ping, millis: 10_000 };
        for message in [ToAgent::Grant(grant), ToAgent::Begin(()), ToAgent::Subscribe(open), ToAgent::Desired(flags)] {
            to_agent.send(message.into()).await.unwrap();
        }
        settle().await;
        assert!(cluster.has("flags").is_some());
        // This member has no server to put a question to.
        for Shown(down) in messages.into_iter().filter(|it| !matches!(it.0.message, Some(ToAgent::Question(_)))) {
            let permitted = match &down.message {
                Some(ToAgent::Desired(desired)) => {
                    desired.permit.as_ref().and_then(desired::read_permit).map(|_| desired.key.clone())
                }
                _ => None,
            };
            let before = cluster.0.lock().copies.clone();
            to_agent.send(down).await.unwrap();
            settle().await;
            process.save();
            let after = cluster.0.lock().copies.clone();
            for gone in before.keys().filter(|key| !after.contains_key(key)) {
                assert_eq!(Some(gone.to_string()), permitted, "a copy went without a permit");
            }
        }
    };
    tokio::select! {
        biased;
        cause = process.client.serve(incoming, &outgoing) => {
            assert!(cause.to_string().contains("cannot exist") || cause.to_string().contains("cannot be read"), "{cause}");
        }
        () = script => {}
    }
    let stored = process.save();
    let desired = || stored.iter().flat_map(|remembered| &remembered.copies);
    assert!(
        desired().all(|desired| desired.permit.is_none() && matches!(desired.state, Some(DesiredState::Present(_))))
    );
    assert!(
        Process::start(&FakeMember::default(), &stored).save() == stored,
        "a restart lost or changed a desired state"
    );
}

async fn manager_hears(messages: Vec<Shown<Up>>) {
    let leader = Leader::new();
    leader.place("flags", 1, Priority::High);
    leader.remove("old");
    let serial_of_old = 2;
    let says_gone = |Shown(up): &Shown<Up>| {
        let Some(ToManager::Status(it)) = &up.message else { return false };
        (it.subscription, &*it.key, it.serial, it.progress()) == (2, "shop/old", serial_of_old, wire::Progress::Gone)
    };
    let (may_be_gone, count) = (messages.iter().any(says_gone), messages.len());
    let (outgoing, mut from_manager) = mpsc::channel::<Down>(10_000);
    let incoming = stream::iter(messages).then(async |Shown(up)| {
        settle().await;
        Ok(up)
    });
    let cause = leader.serve(Pipe { incoming: incoming.boxed(), outgoing }).await.unwrap();
    assert!(cause.to_string().contains("closed it") || cause.to_string().contains("cannot exist"), "{cause}");

    assert!(from_manager.len() <= count + 5, "{} answers to {count} messages", from_manager.len());
    while let Ok(Down { message }) = from_manager.try_recv() {
        let Some(ToAgent::Desired(desired)) = message else { continue };
        let is_as_given = matches!(
            (&*desired.key, &desired.state),
            ("shop/flags", Some(DesiredState::Present(_))) | ("shop/old", Some(DesiredState::Absent(_)))
        );
        assert!(is_as_given && desired.permit.is_none() && desired.subscription == 2);
    }
    assert!(may_be_gone || leader.status("old") != SyncStatus::Gone);
    for key in leader.sync.keys() {
        assert!(!matches!(leader.sync.status(&key), SyncStatus::Problem(it) if !is_inert(&it.message, 4096)));
        let observed = leader.sync.observed(&key).unwrap_or_default();
        assert!(observed.status.is_none() && observed.message.iter().all(|message| is_inert(message, 4096)));
    }
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn whatever_an_agent_hears_no_copy_goes_without_a_permit(messages in prop::collection::vec(downs(), 0..10)) {
        on_virtual_time(agent_hears(messages));
    }

    #[test]
    fn whatever_an_agent_says_changes_no_desired_state(messages in prop::collection::vec(ups(), 0..10)) {
        on_virtual_time(manager_hears(messages));
    }

    #[test]
    fn a_desired_state_that_is_read_can_be_carried_out_and_passed_on(Shown(message) in received_desired_copies()) {
        let spec = desired::read_spec(&spec("configmaps"));
        if let Some(removal) = message.permit.as_ref().and_then(desired::read_permit) {
            prop_assert_eq!(desired::read_permit(&desired::write_permit(&removal)), Some(removal));
        }
        if let Ok(Some(desired)) = desired::read_desired(&message, &spec, None) {
            prop_assert!(desired.permit().is_none());
            let written = desired::write_desired(&key("flags"), Some(&desired), desired::Payload::WithManifest);
            prop_assert_eq!(desired::read_desired(&written, &spec, None), Ok(Some(desired.clone())));
            if let Some(manifest) = desired.manifest() {
                for sent in [manifest, &retaining(manifest, &Default::default(), &[]).into()] {
                    let body = sent.body(&SourceMark::new("us".into(), "uid", 1), &Preconditions::default());
                    prop_assert!(serde_json::from_slice::<Value>(&body).is_ok_and(|body| body["metadata"].is_object()));
                }
            }
        }
    }

    #[test]
    fn a_question_stays_within_one_object(Shown(question) in received_questions()) {
        if let Some(Query::Object { resource, key } | Query::Scale { resource, key }) = question.query.and_then(questions::read_query) {
            prop_assert_eq!(&read_key(&key.to_string()).unwrap(), &key);
            let path = resource.path(&key);
            let name = path.strip_prefix(&format!("{}/", resource.collection_path(key.namespace()))).unwrap();
            prop_assert!(!name.contains(['/', '?', '#']) && !["", ".", ".."].contains(&name), "{path}");
        }
    }

    #[test]
    fn an_answer_is_bounded(Shown(reply) in received_replies()) {
        let are_few = |names: Vec<String>| names.len() <= 257 && names.iter().all(|name| is_inert(name, 253));
        if let Some(wire::Answer::Topology(topology)) = reply.answer.clone() {
            let topology = questions::read_topology(topology);
            prop_assert!(are_few(topology.zones.into_iter().chain(topology.region).collect()));
        }
        match reply.answer.map(questions::read_answer) {
            Some(Ok(Answer::Pods(pods))) => prop_assert!(pods.len() <= MAX_PODS),
            Some(Ok(Answer::FailingApis(names) | Answer::Occupants(names))) => prop_assert!(are_few(names)),
            Some(Err(error)) => prop_assert!(is_inert(&error.to_string(), 1024)),
            _ => {}
        }
    }

    #[test]
    fn the_settings_of_a_join_read_as_written_and_no_error_quotes_them(
        token in damaged(one_of(&["", CANARY])), manager_address in damaged(one_of(&["host:8444", "[::1]:1"])),
        proxy in damaged(one_of(&["", "socks5://me:hunter2@proxy:1080"])),
    ) {
        let read = |settings: &JoinSettings| {
            JoinSettings::from_secret(&serde_json::from_value(json!({"data": settings.secret_data()})).unwrap())
        };
        let (member, authorities, has_all) = ("a".into(), "ca".into(), [&token, &manager_address].iter().all(|it| !it.trim().is_empty()));
        match read(&JoinSettings { member, manager_address, token: token.clone(), authorities, proxy_url: Some(proxy) }) {
            Ok(settings) => {
                prop_assert!(settings.token == token.trim() && read(&settings).as_ref() == Ok(&settings));
                let is_usable = Destination::new(&settings.manager_address, settings.proxy_url.as_deref()).is_ok();
                prop_assert!(!is_usable || !settings.manager_address.contains(['/', '@', ' ', '?', '#']));
            }
            Err(error) => prop_assert!(!has_all && !error.to_string().contains(CANARY)),
        }
    }
}
