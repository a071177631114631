//! The lists of metrics, from what a manager and an agent serve.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use federation_testkit::{Federation, PATIENCE, Visitor};
use tokio::time::{Instant, sleep};

use super::generated::{Section, is_updating, table};
use crate::{
    fixtures::{place, settings},
    webhook::Port,
};

const MANAGER: Section = Section { page: "metrics.md", name: "manager" };
const AGENT: Section = Section { page: "metrics.md", name: "agent" };
/// A program serves a metric only once the controller that records it has started. When the page is rewritten there is
/// no list to wait for, so the controllers get this long.
const START_UP: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Family {
    help: String,
    type_: String,
    labels: BTreeSet<String>,
}

/// Reads Prometheus' text format, in which a family's `HELP` line comes before its other lines.
async fn scrape(port: &Visitor) -> BTreeMap<String, Family> {
    let mut families = BTreeMap::<String, Family>::new();
    let mut current = String::new();
    for line in port.get("/metrics").await.text().lines() {
        if let Some((name, help)) = line.strip_prefix("# HELP ").and_then(|rest| rest.split_once(' ')) {
            current = name.into();
            families.insert(name.into(), Family { help: help.into(), ..Family::default() });
        } else if let Some(rest) = line.strip_prefix("# TYPE ") {
            families.get_mut(&current).unwrap().type_ = rest.rsplit(' ').next().unwrap().into();
        } else if let Some((_, labels)) = line.split_once('{') {
            let outside_quotes = labels.split('"').step_by(2);
            let names = outside_quotes.filter_map(|part| part.trim_start_matches(',').strip_suffix('='));
            let names = names.filter(|name| *name != "le").map(|name| format!("`{name}`"));
            families.get_mut(&current).unwrap().labels.extend(names);
        }
    }
    families
}

fn list(families: BTreeMap<String, Family>) -> String {
    let rows = families.into_iter().map(|(name, Family { help, type_, labels })| {
        [format!("`{name}`"), type_, Vec::from_iter(labels).join(", "), help]
    });
    table(["Name", "Type", "Labels", "Meaning"], rows)
}

#[tokio::test]
async fn the_lists_of_metrics_are_current() {
    // With a TLS port, the controllers for certificates and the webhook run too.
    let port = Port::free();
    let flags = port.flags(&port);
    let setup = Federation::setup(crate::BINARY).members(&["a"]).manager_flags(&[&flags[0], &flags[1]]);
    let f = setup.taking_agents().start().await;
    f.join_pull("b").await;
    f.wait_until_ready("b").await;
    let namespace = f.federated_namespace(&["*"]).await;
    place(&f, &settings(&namespace, "flags"), &["a", "b"]).await;
    let (manager, agent) = (f.manager.port("metrics").await, f.b.agent.port("metrics").await);

    let deadline = Instant::now() + if is_updating() { START_UP } else { PATIENCE };
    loop {
        let (of_manager, mut of_agent) = (scrape(&manager).await, scrape(&agent).await);
        of_agent.retain(|name, _| name.starts_with("federation_agent_"));
        let (of_manager, of_agent) = (list(of_manager), list(of_agent));
        if Instant::now() >= deadline || !is_updating() && MANAGER.has(&of_manager) && AGENT.has(&of_agent) {
            MANAGER.expect(&of_manager);
            AGENT.expect(&of_agent);
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
}
