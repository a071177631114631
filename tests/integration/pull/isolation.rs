//! What the manager refuses of a caller, and that no other agent notices.

use std::time::Duration;

use federation_link::wire::{Answer, CopyStatus, Down, ManifestRequest, Progress, Question, Reply, ToAgent, ToManager};
use federation_plan::fleet::enrolment::Invitation;
use federation_testkit::{Federation, config_map, eventually, federated, is_ready, member_status};
use futures::future::join_all;
use prost::Message;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpStream};

use super::{
    fixtures::*,
    stand_in::{StandIn, framed, next},
};

/// Member a, whose agent must keep its one stream and go on delivering.
struct Bystander {
    declared: Value,
    connections: usize,
}

impl Bystander {
    async fn new(f: &Federation, namespace: &str) -> Self {
        let declared = place(f, &settings(namespace, "for-a-only"), &["a"]).await;
        Self { declared, connections: f.a.wire.connections() }
    }

    async fn noticed_nothing(&self, f: &Federation, mode: &str) {
        edit(f, &self.declared, set_mode(mode)).await;
        assert_eq!(f.a.wire.connections(), self.connections);
    }
}

fn healthy(question: &Question) -> ToManager {
    ToManager::Reply(Reply { number: question.number, answer: Some(Answer::Healthy("v1".into())) })
}

async fn wait_until_unready(f: &Federation, member: &str, words: &str) {
    let says_so = |cluster: &Value| cluster["status"]["conditions"].to_string().contains(words) && !is_ready(cluster);
    f.host.wait_for(&f.system_object("KubeFedCluster", member), says_so).await;
}

#[tokio::test]
async fn a_token_serves_once_and_a_certificate_only_its_own_member() {
    let (f, namespace) = start().await;
    let bystander = Bystander::new(&f, &namespace).await;
    let (a, b) = (StandIn::of(&f, &f.a).await, StandIn::of(&f, &f.b).await);
    f.invite("c", &["--no-workload"]).await.success();
    let c = StandIn::of(&f, &f.c).await;
    let anonymous = StandIn { identity: None, ..a.clone() };
    for (caller, cause) in [
        (a.enrolling(&a.token), "has been used"),
        (a.enrolling(&b.token), "no such join token"),
        (a.enrolling("guess").saying(|hello| hello.member = "nobody".into()), "no such join token"),
        (c.enrolling(&c.token).saying(|hello| hello.cluster_id.clone_from(&b.hello.cluster_id)), "another cluster"),
        (anonymous, "neither a certificate nor a join token"),
        (StandIn { hello: a.hello.clone(), ..b.clone() }, "for a member of another name"),
        (a.saying(|hello| hello.cluster_id.clone_from(&b.hello.cluster_id)), "another cluster"),
        (a.saying(|hello| hello.member = "../secrets".into()), "names no member"),
        (a.saying(|hello| (hello.oldest_version, hello.newest_version) = (0, 0)), "upgrade the agent"),
        (a.saying(|hello| (hello.oldest_version, hello.newest_version) = (98, 99)), "upgrade the manager"),
    ] {
        // The manager may not have seen the latest invitation yet.
        eventually(cause, async || caller.refusal().await.message, |message| message.contains(cause)).await;
    }

    assert!(!a.saying(|hello| hello.member = "typo".into()).refusal().await.revoked);

    let expired = Invitation::new(&c.token, 1).to_string();
    f.host.patch(&f.system_object("KubeFedCluster", "c"), annotate("kubefed.io/join-token", Some(&expired))).await;
    f.c.agent.start();
    f.c.agent.wait_for_log("the join token has expired").await;
    wait_until_unready(&f, "c", "the join token has expired").await;
    f.c.agent.stop().await;

    f.invite("c", &["--no-workload"]).await.success();
    let c = StandIn::of(&f, &f.c).await;
    let rivals = [(); 8].map(|()| c.enrolling(&c.token));
    let winners = async || {
        let answers = join_all(rivals.iter().map(StandIn::call)).await;
        answers.iter().filter(|(answer, _)| matches!(answer, ToAgent::Trust(_))).count()
    };
    assert_eq!(eventually("the token is known", winners, |count| *count > 0).await, 1);
    assert_eq!(winners().await, 1, "the key that won may ask again");

    // A later join replaces a certificate, and the end of the object revokes it, also on a stream that is open.
    f.b.agent.stop().await;
    let mut open = b.saying(|hello| hello.newest_version = 99).welcomed().await;
    f.invite("b", &["--no-workload"]).await.success();
    let successor = b.enrolling(&StandIn::of(&f, &f.b).await.token);
    eventually("the token is known", async || matches!(successor.call().await.0, ToAgent::Trust(_)), |ok| *ok).await;
    while !matches!(next(&mut open).await.unwrap(), ToAgent::Refusal(_)) {}
    assert_mentions(b.refusal().await.message, "a later join has replaced");
    let log = f.b.agent.log();
    f.join("b").await;
    logs_again(&f.b, &log, "has used its join token").await;
    f.b.agent.stop().await;
    let b = StandIn::of(&f, &f.b).await;
    let mut open = b.welcomed().await;
    f.cli(["unjoin", "b"]).await.success();
    while !matches!(next(&mut open).await.unwrap(), ToAgent::Refusal(refusal) if refusal.revoked) {}
    let mut namesake = f.system_object("KubeFedCluster", "b");
    namesake["spec"] = json!({"mode": "Pull"});
    f.host.create(&namesake).await;
    assert!(b.refusal().await.revoked);
    bystander.noticed_nothing(&f, "second").await;
}

#[tokio::test]
async fn an_agent_gets_only_its_own_copies_and_reports_only_for_itself() {
    let (f, namespace) = start().await;
    let bystander = Bystander::new(&f, &namespace).await;
    let mut shared = federated(&settings(&namespace, "shared"), &["a", "b"]);
    let only_for_a = json!([{"path": "/data/mode", "value": "for-a-only"}]);
    shared["spec"]["overrides"] = json!([{"clusterName": "a", "clusterOverrides": only_for_a}]);
    let shared = deliver(&f, &shared).await;
    f.b.agent.stop().await;

    let (mut pipe, mut heard) = (StandIn::of(&f, &f.b).await.welcomed().await, Vec::new());
    let (mut config_maps, mut has_lied, mut has_got_manifest) = (None, false, false);
    let [theirs, ours] = ["for-a-only", "shared"].map(|name| format!("{namespace}/{name}"));
    while !has_got_manifest {
        let message = next(&mut pipe).await.unwrap();
        heard.extend(Down::from(message.clone()).encode_to_vec());
        let replies = match message {
            ToAgent::Subscribe(open) if open.spec.as_ref().unwrap().plural == "configmaps" => {
                config_maps = Some(open.subscription);
                vec![]
            }
            ToAgent::Question(question) => vec![healthy(&question)],
            ToAgent::Desired(order) if order.key == ours && !has_lied => {
                has_lied = true;
                let subscription = config_maps.unwrap();
                let gone = CopyStatus {
                    subscription,
                    key: theirs.clone(),
                    progress: Progress::Gone.into(),
                    ..CopyStatus::default()
                };
                let wants = [&theirs, &ours]
                    .map(|key| ToManager::ManifestRequest(ManifestRequest { subscription, key: key.clone() }));
                [ToManager::Status(gone)].into_iter().chain(wants).collect()
            }
            ToAgent::Desired(order) => {
                has_got_manifest = has_lied && String::from_utf8_lossy(&order.encode_to_vec()).contains("first");
                vec![]
            }
            _ => vec![],
        };
        for reply in replies {
            assert!(pipe.outgoing.send(reply.into()).await.is_ok());
        }
    }
    assert!(!String::from_utf8_lossy(&heard).contains("for-a-only"));
    bystander.noticed_nothing(&f, "second").await;
    let reported = f.host.get(&bystander.declared).await.unwrap();
    assert_eq!(reported["status"]["clusters"].as_array().unwrap().len(), 1, "{reported}");
    let shared = f.host.get(&shared).await.unwrap();
    assert!(member_status(&shared, "a").is_object() && member_status(&shared, "a")["status"].is_null(), "{shared}");
}

#[tokio::test]
async fn oversized_malformed_silent_and_deaf_callers_are_cut_off() {
    // So that b stays ready, and is sent all that is placed on it.
    let (f, namespace) = with_namespace(two_members().config(json!({"clusterHealthCheck": {"timeout": "10m"}}))).await;
    let bystander = Bystander::new(&f, &namespace).await;
    f.b.agent.stop().await;
    let b = StandIn::of(&f, &f.b).await;

    assert_mentions(b.send_raw(vec![0, 0, 0x50, 0, 0]).await, "too large");
    assert_mentions(b.send_raw(framed(&[0xff; 16])).await, "decode");
    assert_mentions(b.send_raw(b"GET / HTTP/1.1\r\n\r\n".into()).await, "compression flag");
    assert_eq!(b.enrolling(&"x".repeat(20_000)).send_raw(Vec::new()).await, "", "a stranger may say little");
    let unknown_message = framed(&[0xfa, 0x06, 0x01, 0x00]);
    assert_mentions(b.send_raw([unknown_message, vec![0, 0, 0x50, 0, 0]].concat()).await, "too large");

    let mut silent = Vec::new();
    for _ in 0..600 {
        silent.push(TcpStream::connect(f.agent_address).await.unwrap());
    }
    let mut deaf = b.welcomed().await;
    assert_eq!(silent[0].read(&mut [0]).await.unwrap_or(0), 0);
    bystander.noticed_nothing(&f, "second").await;

    // It plays along until orders flow, and then goes on talking but reads no more.
    let send =
        async |outgoing: &tokio::sync::mpsc::Sender<_>, message: ToManager| drop(outgoing.send(message.into()).await);
    let large = |number| {
        federated(&config_map(&namespace, &format!("large-{number}"), json!({"text": "x".repeat(900_000)})), &["b"])
    };
    let mut is_delivered_to = false;
    while !is_delivered_to {
        match next(&mut deaf).await.unwrap() {
            ToAgent::Question(question) => send(&deaf.outgoing, healthy(&question)).await,
            message => is_delivered_to = matches!(message, ToAgent::CaughtUp(_)),
        }
    }
    let talk = async {
        loop {
            send(&deaf.outgoing, ToManager::Ping(1)).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let fill = async {
        for number in 0..4 {
            f.host.create(&large(number)).await;
        }
        bystander.noticed_nothing(&f, "third").await;
        f.manager.wait_for_log("has read nothing for").await;
    };
    tokio::select! {
        () = fill => {}
        () = talk => {}
    }
    bystander.noticed_nothing(&f, "fourth").await;
    f.b.agent.start();
    f.host.wait_for(&large(3), is_ready).await;
}
