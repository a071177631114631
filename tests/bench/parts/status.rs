//! `federation status` against the bare lists that it needs, and the dashboard's answers.

use std::time::{Duration, Instant};

use federation_runtime::{Api, Request, client::Dialer};
use federation_testkit::{Process, Visitor};
use futures::{StreamExt, future::join_all, stream};

use super::alternate;
use crate::{
    options::Options,
    report::{Measure, Report, Target, highest, milliseconds},
    stage::Stage,
    workload::{Revision, names},
};

const STATUS: Measure = Measure { name: "against the bare lists, s", decimals: 2, target: Target::Ratio(1.5) };
const PAGE: Measure = Measure { name: "the page's slowest query, ms", decimals: 1, target: Target::None };
const PAGE_SIZE: Measure = Measure { name: "the page's largest answer, KiB", decimals: 0, target: Target::None };
const SEEDING_CONCURRENCY: usize = 16;
const QUERIES: [&str; 4] = ["", "q=object-0099", "level=Ok&page=150", "member=b&kind=ConfigMap"];

/// Neither reads a member, so the objects are given the status that the manager would write, and have no copies.
pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let Stage { federation, workload, floor, .. } = stage;
    let (names, revision) = (names(options.objects * 10), Revision::fresh());
    let seed = async |name: &String| floor.write_status(workload, &workload.create(name, revision).await).await;
    stream::iter(&names).for_each_concurrent(SEEDING_CONCURRENCY, seed).await;

    let system =
        |plural: &str| format!("/apis/core.kubefed.io/v1beta1/namespaces/{}/{plural}", federation.system_namespace);
    let configs = federation.host.list(&system("federatedtypeconfigs")).await;
    let plurals = configs.iter().map(|config| config["spec"]["federatedType"]["pluralName"].as_str().unwrap());
    let mut lists: Vec<_> = plurals.map(|plural| format!("/apis/types.kubefed.io/v1beta1/{plural}")).collect();
    lists.extend([
        system("federatedtypeconfigs"),
        system("kubefedclusters"),
        "/apis/scheduling.kubefed.io/v1alpha1/rolloutpolicies".into(),
    ]);
    let api = &Api::new(Dialer::load(&federation.host.plane.access().config()).await.unwrap());
    let time = async |is_command| {
        let start = Instant::now();
        if is_command {
            let shown = federation.cli(["status"]).await.success();
            assert!(shown.contains(&format!(" {} well", names.len() + 1)), "{shown}");
        } else {
            let list =
                async |path: &String| api.send_within(Request::get(path), Duration::from_secs(120)).await.unwrap();
            join_all(lists.iter().map(list)).await;
        }
        start.elapsed().as_secs_f64()
    };
    // Untimed, to warm the server and the floor's connection.
    time(false).await;
    for round in 0..options.rounds {
        let [command, bare] = alternate(round, [true, false], &time).await;
        report.add(STATUS, command, Some(bare));
    }

    let mut dashboard = Process::spawn(&mut federation.cli_command(["dashboard", "--port=0"]));
    let site = Visitor::of_url_in(&dashboard.wait_for_output("Ctrl-C").await.stdout);
    for _ in 0..options.rounds {
        let (mut times, mut sizes) = (Vec::new(), Vec::new());
        for query in QUERIES {
            let start = Instant::now();
            sizes.push(site.get(&format!("/api/fleet?{query}")).await.body.len() as f64 / 1024.0);
            times.push(milliseconds(start.elapsed()));
        }
        report.add(PAGE, highest(&times), None);
        report.add(PAGE_SIZE, highest(&sizes), None);
    }
    dashboard.interrupt().await.success();
    let delete = async |name: &String| {
        federation.host.delete(&workload.federated_object(name)).await;
    };
    stream::iter(&names).for_each_concurrent(SEEDING_CONCURRENCY, delete).await;
}
