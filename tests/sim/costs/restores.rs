//! Restores of the host that its Lease does not show, because the Lease was not renewed after the snapshot.

use super::*;

#[test]
fn an_earlier_generation_at_a_later_version_is_planned() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.add_object("app", "flags");
        fleet.settle().await;
        sleep(SECOND).await;
        let snapshot = fleet.snapshot_of_host();
        let is_observed = |generation: i64| {
            fleet.count(HOST, &FEDERATED_CONFIG_MAP, |it| it["status"]["observedGeneration"] == generation) == 1
        };
        for (release, generation) in [("second", 2), ("third", 3)] {
            fleet.edit_object("app", "flags", release);
            fleet.time_until("the edit is observed", || is_observed(generation)).await;
        }
        fleet.restore_host(snapshot);
        fleet.edit_object("app", "flags", "after the restore");
        fleet.time_until("the edit after the restore is observed", || is_observed(2)).await;
    });
}
