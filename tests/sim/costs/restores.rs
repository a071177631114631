//! Restores of the host beneath a running manager that its Lease does not show, since it was not renewed meanwhile.

use super::*;

/// Delivers `app/flags`, and takes a snapshot of the host between two renewals of the Lease.
async fn snapshot_with_object(fleet: &Fleet) -> usize {
    fleet.add_namespace("app");
    fleet.add_object("app", "flags");
    fleet.settle().await;
    sleep(SECOND).await;
    fleet.snapshot_of_host()
}

#[test]
fn an_earlier_generation_at_a_later_version_is_planned() {
    Fleet::run(async |fleet| {
        let snapshot = snapshot_with_object(fleet).await;
        let is_observed = |generation: i64| {
            fleet.count(HOST, &FEDERATED_CONFIG_MAP, |it| it["status"]["observedGeneration"] == generation) == 1
        };
        for (release, generation) in [("second", 2), ("third", 3)] {
            fleet.edit_object("app", "flags", release);
            fleet.time_until("the edit is observed", || is_observed(generation)).await;
        }
        fleet.restore_host(snapshot);
        fleet.break_connections_to_host();
        fleet.edit_object("app", "flags", "after the restore");
        fleet.time_until("the edit after the restore is observed", || is_observed(2)).await;
        fleet.settle().await;
        assert_eq!(fleet.count(OSLO, &CONFIG_MAP, |it| it["data"]["release"] == "third"), 1);
    });
}

#[test]
fn a_late_record_of_an_orphaning_deletion_does_not_mark_the_restored_object() {
    Fleet::run(async |fleet| {
        let snapshot = snapshot_with_object(fleet).await;
        let is_record = |it: &Request| is_on_host(it, &FEDERATED_CONFIG_MAP) && it.verb == Verb::Merge && !it.of_status;
        fleet.add_rule(move |it, fate| {
            if is_record(it) {
                refuse(fate)
            }
        });
        fleet.delete_orphaning(&FEDERATED_CONFIG_MAP, "app", "flags");
        sleep(SECOND).await;
        // No watch breaks, so the manager goes on trying the record.
        fleet.restore_host(snapshot);
        fleet.lift_rules();
        fleet.settle().await;
        // The pause between two tries can be longer than one period of settling.
        sleep(federation_runtime::Backoff::DEFAULT.longest).await;
        assert!(count(&fleet.settle().await, is_record) > 0);
        let is_unmarked = |it: &Value| it["metadata"]["annotations"]["kubefed.io/orphan"].is_null();
        assert_eq!(fleet.count(HOST, &FEDERATED_CONFIG_MAP, is_unmarked), 1);
    });
}
