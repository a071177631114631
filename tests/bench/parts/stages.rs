//! From one stage of a rollout showing an edit until the next does.

use federation_testkit::object;
use serde_json::json;

use crate::{
    observers::MEMBERS,
    options::Options,
    report::{Measure, Report, Target, highest, median, milliseconds},
    stage::Stage,
    turn::{Side, Turn},
    workload::{Revision, names},
};

const STEP: Measure = Measure { name: "one to the next, ms", decimals: 1, target: Target::Median(250.0) };
const SLOWEST: Measure = Measure { name: "slowest step, ms", decimals: 1, target: Target::Always(250.0) };
/// Each takes over two seconds, which is how long the manager waits for further edits.
const ROLLOUTS: usize = 5;
/// About an application's worth.
const OBJECTS: usize = 5;

pub async fn measure(stage: &Stage, options: &Options, report: &mut Report) {
    let (federation, names) = (&stage.federation, names(OBJECTS));
    let mut stages = Vec::new();
    for member in federation.members().map(|member| member.name()) {
        let cluster = federation.system_object("KubeFedCluster", member);
        federation.host.patch(&cluster, json!({"metadata": {"labels": {"ring": member}}})).await;
        stages.push(json!({"name": member, "clusterSelector": {"matchLabels": {"ring": member}}}));
    }
    let mut policy = object("scheduling.kubefed.io/v1alpha1", "RolloutPolicy", &stage.workload.namespace, "all");
    policy["spec"] = json!({"selector": {}, "stages": stages});

    for _ in 0..options.rounds {
        let mut turn = Turn::begin(stage, Side::Manager).await;
        turn.seed(&names).await;
        federation.host.create(&policy).await;
        federation.host.wait_for(&policy, |found| found["status"]["stableRevision"] == 1).await;
        let mut steps = Vec::new();
        for _ in 0..ROLLOUTS {
            steps.extend(release(stage, &mut turn, &names).await);
        }
        report.add(STEP, median(&steps), None);
        report.add(SLOWEST, highest(&steps), None);
        turn.end().await;
        federation.host.delete(&policy).await;
    }
}

/// Edits every object, and returns the times from one member showing the last of them until the next does.
async fn release(stage: &Stage, turn: &mut Turn<'_>, names: &[String]) -> Vec<f64> {
    let revision = Revision::fresh();
    for name in names {
        stage.workload.edit(name, revision).await;
    }
    let mut arrivals = Vec::new();
    for member in MEMBERS {
        let mut shown = Vec::new();
        for name in names {
            shown.push(turn.observers.shown(&[member], name, revision).await);
        }
        arrivals.extend(shown.into_iter().max());
    }
    for name in names {
        turn.settle(name, revision).await;
    }
    assert!(arrivals.is_sorted(), "the members must get it in the order of their stages");
    arrivals.windows(2).map(|pair| milliseconds(pair[1] - pair[0])).collect()
}
