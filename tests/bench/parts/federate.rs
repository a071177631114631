//! `federate --contents` of a full namespace, against creating the same federated objects directly.

use std::time::{Duration, Instant};

use federation_testkit::{Federation, config_map};
use futures::{StreamExt, stream};

use super::alternate;
use crate::{
    options::Options,
    report::{Measure, Report, Target},
    stage::{Stage, delete_all},
    workload::{Revision, Workload, names},
};

const CONTENTS: Measure = Measure { name: "a namespace's contents, s", decimals: 2, target: Target::Ratio(2.0) };
const SEEDING_CONCURRENCY: usize = 16;

#[derive(Clone, Copy)]
enum Creator {
    Command,
    /// With this many creates in flight.
    Floor(usize),
}

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let Stage { federation, .. } = stage;
    let workload = Workload::new(federation, federation.namespace().await);
    let (names, revision) = (names(options.objects), Revision::fresh());
    let seed = async |name: &String| {
        drop(federation.host.create(&config_map(&workload.namespace, name, revision.data())).await)
    };
    stream::iter(&names).for_each_concurrent(SEEDING_CONCURRENCY, seed).await;

    let run = async |creator| time(federation, &workload, &names, revision, creator).await;
    // Untimed, to warm the server and the floor's connection.
    run(Creator::Floor(SEEDING_CONCURRENCY)).await;
    for round in 0..options.rounds {
        let creators = [Creator::Command, Creator::Floor(8), Creator::Floor(32)];
        let [command, narrow, wide] = alternate(round, creators, &run).await;
        report.add(CONTENTS, command.as_secs_f64(), Some(narrow.min(wide).as_secs_f64()));
    }
    delete_all(&federation.host, &workload.copies()).await;
}

async fn time(
    federation: &Federation,
    workload: &Workload,
    names: &[String],
    revision: Revision,
    creator: Creator,
) -> Duration {
    let namespace = &workload.namespace;
    let start = Instant::now();
    match creator {
        Creator::Command => drop(federation.cli(["federate", "namespace", namespace, "--contents"]).await.success()),
        Creator::Floor(concurrency) => {
            let create = async |name: &String| drop(workload.create(name, revision).await);
            stream::iter(names).for_each_concurrent(concurrency, create).await;
        }
    }
    let elapsed = start.elapsed();
    assert_eq!(federation.host.list(&workload.federated_objects()).await.len(), names.len());
    delete_all(&federation.host, &workload.federated_objects()).await;
    delete_all(&federation.host, &format!("/apis/types.kubefed.io/v1beta1/namespaces/{namespace}/federatednamespaces"))
        .await;
    elapsed
}
