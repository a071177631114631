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
    convert::{orders, questions, read_key},
    joining::JoinSettings,
    transport::Destination,
    wire::{self, Down, ToAgent, ToManager, Up, Wish},
};

fn on_virtual_time(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(test);
}

fn is_inert(text: &str, room: usize) -> bool {
    text.len() <= room && !text.contains(char::is_control)
}

async fn agent_hears(messages: Vec<Shown<Down>>) {
    let cluster = Obedient::default();
    let process = Process::start(&cluster, &[]);
    let ((to_agent, incoming, _down), (outgoing, mut from_agent)) = (direction(), mpsc::channel::<Up>(10_000));
    let script = async {
        let Some(ToManager::Ping(ping)) = from_agent.recv().await.unwrap().message else { panic!("it pings first") };
        let flags =
            wire::Order { channel: 2, key: "shop/flags".into(), wish: Some(hold("v1:1", "}")), ..Default::default() };
        let open = wire::Open { channel: 2, spec: Some(spec("configmaps")) };
        let grant = wire::Grant { ping, millis: 10_000 };
        for message in [ToAgent::Grant(grant), ToAgent::Begin(()), ToAgent::Open(open), ToAgent::Order(flags)] {
            to_agent.send(message.into()).await.unwrap();
        }
        settle().await;
        assert!(cluster.has("flags").is_some());
        // This member has no server to put a question to.
        for Shown(down) in messages.into_iter().filter(|it| !matches!(it.0.message, Some(ToAgent::Question(_)))) {
            let permitted = match &down.message {
                Some(ToAgent::Order(order)) => {
                    order.permit.as_ref().and_then(orders::read_permit).map(|_| order.key.clone())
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
            assert!(cause.contains("cannot exist") || cause.contains("cannot be read"), "{cause}");
        }
        () = script => {}
    }
    let stored = process.save();
    let orders = || stored.iter().flat_map(|remembered| &remembered.orders);
    assert!(orders().all(|order| order.permit.is_none() && matches!(order.wish, Some(Wish::Hold(_)))));
    assert!(Process::start(&Obedient::default(), &stored).save() == stored, "a restart lost or changed an order");
}

async fn manager_hears(messages: Vec<Shown<Up>>) {
    let leader = Leader::new();
    leader.hold("flags", 1, Priority::High);
    leader.vacate("old");
    let serial_of_old = 2;
    let says_gone = |Shown(up): &Shown<Up>| {
        let Some(ToManager::Sighting(it)) = &up.message else { return false };
        (it.channel, &*it.key, it.serial, it.progress()) == (2, "shop/old", serial_of_old, wire::Progress::Gone)
    };
    let (may_be_gone, count) = (messages.iter().any(says_gone), messages.len());
    let (outgoing, mut from_manager) = mpsc::channel::<Down>(10_000);
    let incoming = stream::iter(messages).then(async |Shown(up)| {
        settle().await;
        Ok(up)
    });
    let cause = leader.serve(Pipe { incoming: incoming.boxed(), outgoing }).await.unwrap();
    assert!(cause.contains("closed it") || cause.contains("cannot exist"), "{cause}");

    assert!(from_manager.len() <= count + 5, "{} answers to {count} messages", from_manager.len());
    while let Ok(Down { message }) = from_manager.try_recv() {
        let Some(ToAgent::Order(order)) = message else { continue };
        let is_as_given = matches!(
            (&*order.key, &order.wish),
            ("shop/flags", Some(Wish::Hold(_))) | ("shop/old", Some(Wish::Vacate(_)))
        );
        assert!(is_as_given && order.permit.is_none() && order.channel == 2);
    }
    assert!(may_be_gone || leader.report("old") != SyncStatus::Gone);
    for key in leader.channel.keys() {
        assert!(!matches!(leader.channel.status(&key), SyncStatus::Problem(it) if !is_inert(&it.message, 4096)));
        let observed = leader.channel.observed(&key).unwrap_or_default();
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
    fn whatever_an_agent_says_changes_no_order(messages in prop::collection::vec(ups(), 0..10)) {
        on_virtual_time(manager_hears(messages));
    }

    #[test]
    fn an_order_that_is_read_can_be_carried_out_and_passed_on(Shown(message) in received_orders()) {
        let channel = orders::read_spec(&spec("configmaps"));
        if let Some(removal) = message.permit.as_ref().and_then(orders::read_permit) {
            prop_assert_eq!(orders::read_permit(&orders::write_permit(&removal)), Some(removal));
        }
        if let Ok(Some(order)) = orders::read_order(&message, &channel, None) {
            prop_assert!(order.permit().is_none());
            let written = orders::write_order(&key("flags"), Some(&order), true);
            prop_assert_eq!(orders::read_order(&written, &channel, None), Ok(Some(order.clone())));
            if let Some(manifest) = order.manifest() {
                for sent in [manifest, &retaining(manifest, &Value::Null, &[]).into()] {
                    let body = sent.body(&SourceMark::new("us".into(), "uid", 1), &Preconditions::default());
                    prop_assert!(serde_json::from_slice::<Value>(&body).is_ok_and(|body| body["metadata"].is_object()));
                }
            }
        }
    }

    #[test]
    fn a_question_stays_within_one_object(Shown(question) in received_questions()) {
        if let Some(Query::Object { resource, key } | Query::Scale { resource, key }) = question.subject.and_then(questions::read_query) {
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
            Err(error) => prop_assert!(!has_all && !error.contains(CANARY)),
        }
    }
}
