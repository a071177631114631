//! Sends the same random requests to the in-memory server and to a real one, and compares the answers.

mod requests;
mod side;

use std::time::Duration;

use fastrand::Rng;
use federation_sandbox::{ControlPlane, Programs};
use futures::future::join_all;
use serde_json::{Value, json};

use self::{
    requests::{Ask, Requests, collection},
    side::Side,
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
    let client = federation_runtime::client::connect(&plane.config()).await.unwrap();
    define_federated_kind(&client).await;

    let runs = chosen_seeds().unwrap_or(0..8).map(|seed| tokio::spawn(compare_under(seed, client.clone())));
    let (answers, events): (Vec<usize>, Vec<usize>) = join_all(runs).await.into_iter().map(Result::unwrap).unzip();
    let [answers, events] = [answers, events].map(|counts| counts.iter().sum::<usize>());
    println!("compared {answers} answers and {events} events");
    assert!(events > 0);

    let pair = Pair { seed: 0, sides: [Side::real(client), Side::in_memory(compacted_server())] };
    let too_old = (["1".into(), "1".into()], Ask::get(format!("{}?limit=9", collection(&FEDERATED_CONFIG_MAP, "a"))));
    assert_eq!(pair.watch(vec![too_old]).await, 1, "a watch from before a compaction ends with one error");
}

/// Returns how many answers and events were alike.
async fn compare_under(seed: u64, client: kube::Client) -> (usize, usize) {
    let mut pair = Pair { seed, sides: [Side::real(client), Side::in_memory(Server::new(0))] };
    let (mut requests, mut rng, mut lists) = (Requests::new(seed), Rng::with_seed(!seed), Vec::new());
    for round in 0..REQUESTS_PER_SEED {
        let ask = requests.next(round * 10 / REQUESTS_PER_SEED);
        let answer = pair.ask(&ask).await;
        requests.learn(&ask, &answer);
        if rng.u8(..15) == 0 {
            let list = requests.list();
            lists.push((pair.list(&list, &mut requests).await, list));
        }
    }
    (pair.sides[0].asked, pair.watch(lists).await)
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
    // A server answers 429 to a watch until it has filled its cache.
    let path = format!("{}?watch=true&resourceVersion=1", collection(&FEDERATED_CONFIG_MAP, "default"));
    let is_served = async {
        let watch = || client.send(http::Request::get(&path).body(Vec::new().into()).unwrap());
        while !watch().await.unwrap().status().is_success() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), is_served).await.expect("the server serves the federated kind");
}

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

    /// Watches from where each list ended. Returns how many events there were.
    async fn watch(mut self, lists: Vec<([String; 2], Ask)>) -> usize {
        let watch = |at: usize, (versions, list): &([String; 2], Ask)| Ask {
            path: format!("{}&watch=true&resourceVersion={}", list.path, versions[at]),
            ..list.clone()
        };
        let sides = &self.sides;
        let both = |list| async move {
            let ours = sides[1].stream(watch(1, list), 0).await;
            [sides[0].stream(watch(0, list), ours.len()).await, ours]
        };
        let (streams, mut count) = (join_all(lists.iter().map(both)).await, 0);
        for ((_, list), events) in lists.iter().zip(streams) {
            count += events[0].len();
            self.compare(list, events);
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
