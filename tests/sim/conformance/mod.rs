//! Sends the same random requests to the in-memory server and to a real one, and compares the answers.

mod requests;
mod side;

use std::time::Duration;

use fastrand::Rng;
use federation_runtime::client::connect;
use federation_sandbox::{ControlPlane, Programs};
use futures::future::join_all;
use serde_json::{Value, json};

use self::{
    requests::{Ask, Requests, collection},
    side::{Side, Watch},
};
use crate::{
    chosen_seeds,
    server::{Call, Server, Verb, kinds::*},
};

const REQUESTS_PER_SEED: usize = 150;
const DEFINITION_YAML: &str = include_str!("../../../config/chart/crds/federatedconfigmaps.types.kubefed.io.yaml");

#[tokio::test]
async fn the_in_memory_server_answers_as_a_real_one_does() {
    let plane = ControlPlane::start(&Programs::locate().unwrap(), "conformance", None).await.unwrap();
    // Its controllers would write in between.
    plane.controller_manager().stop();
    let client = connect(&plane.config()).await.unwrap();
    define_federated_kind(&client).await;

    let runs = chosen_seeds().unwrap_or(0..8).map(|seed| tokio::spawn(compare_under(seed, plane.config())));
    let (answers, events): (Vec<usize>, Vec<usize>) = join_all(runs).await.into_iter().map(Result::unwrap).unzip();
    let [answers, events] = [answers, events].map(|counts| counts.iter().sum::<usize>());
    println!("compared {answers} answers and {events} events");
    assert!(events > 0);

    let pair = Pair { seed: 0, sides: [Side::real(client), Side::in_memory(compacted_server())] };
    let list = Ask::get(format!("{}?limit=9", collection(&FEDERATED_CONFIG_MAP, "default")));
    let too_old = pair.open_watch(list, ["1".into(), "1".into()]).await;
    assert_eq!(pair.compare_watches(vec![too_old]).await, 1, "a watch from before a compaction ends with one error");
}

/// Returns how many answers and events were alike.
async fn compare_under(seed: u64, config: kube::Config) -> (usize, usize) {
    // Of its own, since a connection carries only so many watches.
    let client = connect(&config).await.unwrap();
    let mut pair = Pair { seed, sides: [Side::real(client), Side::in_memory(Server::new(0))] };
    let (mut requests, mut rng, mut watches) = (Requests::new(seed), Rng::with_seed(!seed), Vec::new());
    for round in 0..REQUESTS_PER_SEED {
        let ask = requests.next(round * 10 / REQUESTS_PER_SEED);
        let answer = pair.ask(&ask).await;
        requests.learn(&ask, &answer);
        if rng.u8(..15) == 0 {
            let list = requests.list();
            let versions = pair.list(&list, &mut requests).await;
            watches.push(pair.open_watch(list, versions).await);
        }
    }
    (pair.sides[0].asked, pair.compare_watches(watches).await)
}

fn compacted_server() -> Server {
    let mut server = Server::new(0);
    server.write(Call::new(Verb::Create, &NAMESPACE, "", "default"), jiff::Timestamp::UNIX_EPOCH).unwrap();
    server.compact();
    server
}

async fn define_federated_kind(client: &kube::Client) {
    let request = http::Request::post(collection(&DEFINITION, "")).header("content-type", "application/yaml");
    client.request_text(request.body(DEFINITION_YAML.into()).unwrap()).await.unwrap();
    // A server answers 429 to a watch until it has filled its cache, and our client then fails it for a second.
    let path = format!("{}?watch=true&resourceVersion=1", collection(&FEDERATED_CONFIG_MAP, "default"));
    let is_served = async {
        let watch = || client.send(http::Request::get(&path).body(Vec::new().into()).unwrap());
        while !watch().await.is_ok_and(|response| response.status().is_success()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), is_served).await.expect("the server serves the federated kind");
}

/// A list, and on each side a watch from where it ended.
type Watching = (Ask, [Watch; 2]);

struct Pair {
    seed: u64,
    /// The real one first.
    sides: [Side; 2],
}

impl Pair {
    async fn ask(&mut self, ask: &Ask) -> Value {
        let [real, ours] = &mut self.sides;
        let answers = [real.send(ask).await, ours.send(ask).await];
        self.compare(ask, answers)
    }

    /// Pages through a list, with another request after each page. Returns the list's version on each side.
    async fn list(&mut self, list: &Ask, requests: &mut Requests) -> [String; 2] {
        let (mut items, mut versions) = ([Vec::new(), Vec::new()], [String::new(), String::new()]);
        let mut next = [Some(list.clone()), Some(list.clone())];
        while next.iter().any(Option::is_some) {
            for (at, side) in self.sides.iter_mut().enumerate() {
                let Some(ask) = next[at].take() else { continue };
                let page = side.send(&ask).await.remove(0);
                versions[at] = page["metadata"]["resourceVersion"].as_str().expect("a list").into();
                items[at].extend(page["items"].as_array().into_iter().flatten().cloned());
                let token = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty());
                next[at] = token.map(|token| Ask { path: format!("{}&continue={token}", list.path), ..list.clone() });
            }
            let between = requests.next(1);
            let answer = self.ask(&between).await;
            requests.learn(&between, &answer);
        }
        self.compare(list, items);
        versions
    }

    /// At once, because a real server soon forgets changes.
    async fn open_watch(&self, list: Ask, versions: [String; 2]) -> Watching {
        let [real, ours] = versions
            .map(|version| Ask { path: format!("{}&watch=true&resourceVersion={version}", list.path), ..list.clone() });
        (list, [self.sides[0].watch(&real).await, self.sides[1].watch(&ours).await])
    }

    /// Returns how many events there were.
    async fn compare_watches(mut self, watches: Vec<Watching>) -> usize {
        let sides = &self.sides;
        let both = |(list, [real, ours]): Watching| async move {
            let ours = sides[1].events(ours, 0).await;
            (list, [sides[0].events(real, ours.len()).await, ours])
        };
        let mut count = 0;
        for (list, events) in join_all(watches.into_iter().map(both)).await {
            count += events[0].len();
            self.compare(&list, events);
        }
        count
    }

    fn compare(&mut self, ask: &Ask, [real, ours]: [Vec<Value>; 2]) -> Value {
        let [real, ours] = [(0, real), (1, ours)].map(|(at, answer)| self.sides[at].comparable(answer));
        let longest = real.len().max(ours.len());
        if let Some(at) = (0..longest).find(|at| real.get(*at) != ours.get(*at)) {
            let (real, ours) = (json!(real.get(at)), json!(ours.get(at)));
            panic!("seed {}: {} {} {}\nreal: {real}\nours: {ours}", self.seed, ask.method, ask.path, ask.body);
        }
        real.into_iter().next().unwrap_or_default()
    }
}
