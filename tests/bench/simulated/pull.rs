//! Simulated members in pull mode, whose agents all call a new manager at once.

use std::time::Instant;

use super::{fleet::Fleet, protocol::Command};
use crate::{
    options::Options,
    report::{Measure, Report, Target, milliseconds},
    workload::names,
};

const EDIT: Measure = Measure { name: "edit visible on all, ms", decimals: 0, target: Target::None };
const RESIDENT: Measure = Measure { name: "manager, MiB", decimals: 0, target: Target::None };
const SETTLED: Measure = Measure { name: "restart to settled, s", decimals: 1, target: Target::Always(30.0) };
const CALLS: Measure = Measure { name: "streams an agent opens in it", decimals: 2, target: Target::None };
const MEMBER_WRITES: Measure = Measure { name: "member writes in it", decimals: 0, target: Target::Always(0.0) };
const STATUS_WRITES: Measure =
    Measure { name: "status writes in it, less the edit's", decimals: 0, target: Target::None };

pub async fn measure(options: &Options, report: &mut Report) {
    let (members, names) = (*options.members.iter().max().unwrap(), names(options.objects.div_ceil(10)));
    let last = &names[names.len() - 1..];
    report.heading = format!("{members} {}", report.heading);
    let mut fleet = Fleet::start(members, true, &options.manager_flags).await;
    fleet.join_in_pull_mode().await;
    fleet.create(&names).await;
    fleet.until_idle().await;
    report.add(RESIDENT, fleet.usage().resident_mib, None);
    for _ in 0..options.rounds {
        report.add(EDIT, milliseconds(fleet.edit(last, false).await), None);
        fleet.until_placed(last).await;
        fleet.until_idle().await;

        let (before, (patches, _)) = (fleet.tell(Command::Count).await, fleet.host_writes().await);
        fleet.federation.manager.restart().await;
        let start = Instant::now();
        fleet.edit(last, false).await;
        fleet.until_placed(last).await;
        report.add(SETTLED, (fleet.until_idle().await - start).as_secs_f64(), None);
        fleet.until_placed(&names).await;
        let after = fleet.tell(Command::Count).await;
        report.add(CALLS, (after.welcomes - before.welcomes) as f64 / members as f64, None);
        // Less the edit's own.
        report.add(MEMBER_WRITES, (after.writes - before.writes - members) as f64, None);
        report.add(STATUS_WRITES, fleet.host_writes().await.0 - patches - 2.0, None);
    }
}
