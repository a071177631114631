//! Reviews of removals that are slow, or that a change to another member overtakes.

use super::*;

#[test]
fn a_permit_ends_when_a_leaving_member_makes_its_namespaces_edit_a_slip() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.patch(&FEDERATED_NAMESPACE, "app", "app", placed_on(&[OSLO]));
        fleet.settle().await;
        fleet.add_object("app", "flags");
        fleet.settle().await;
        // The status never gets to list lima, so that name looks mistyped once the member has left.
        fleet.add_rule(|it, fate| {
            if it.verb == Verb::Delete || it.of_status {
                refuse(fate)
            }
        });
        fleet.patch(&FEDERATED_NAMESPACE, "app", "app", placed_on(&[LIMA]));
        let is_removal = |it: &Request| it.verb == Verb::Delete && it.kind == Some(&CONFIG_MAP);
        assert!(count(&fleet.settle().await, is_removal) > 0);
        fleet.delete(&CLUSTER, SYSTEM, CLUSTERS[LIMA]);
        fleet.settle().await;
        assert_eq!(count(&fleet.settle().await, is_removal), 0);
        fleet.lift_rules();
        sleep(120 * SECOND).await;
        assert_eq!(fleet.count(OSLO, &CONFIG_MAP, |_| true), 1);
    });
}

#[test]
fn a_look_up_permits_nothing_once_the_host_has_let_it_age() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.settle().await;
        let is_read = |it: &Request| is_on_host(it, &FEDERATED_NAMESPACE) && it.verb == Verb::Get;
        fleet.add_rule(move |it, fate| fate.way_back += 12 * SECOND * u32::from(is_read(it)));
        fleet.patch(&FEDERATED_NAMESPACE, "app", "app", placed_on(&[LIMA, PUNE]));
        let is_kept = |it: &Value| it["metadata"]["name"] == "app" && it["metadata"]["deletionTimestamp"].is_null();
        let says_why = |it: &Value| it["status"].to_string().contains("answered too slowly");
        fleet.time_until("status says why", || fleet.count(HOST, &FEDERATED_NAMESPACE, says_why) == 1).await;
        assert_eq!(fleet.count(OSLO, &NAMESPACE, is_kept), 1);
        fleet.lift_rules();
        fleet.time_until("the namespace leaves oslo", || fleet.count(OSLO, &NAMESPACE, is_kept) == 0).await;
    });
}

#[test]
fn the_status_does_not_wait_long_for_a_slow_review() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.add_object("app", "flags");
        fleet.settle().await;
        let is_read = |it: &Request| is_on_host(it, &FEDERATED_CONFIG_MAP) && it.verb == Verb::Get;
        fleet.add_rule(move |it, fate| fate.way_back += 19 * SECOND * u32::from(is_read(it)));
        fleet.patch(&FEDERATED_CONFIG_MAP, "app", "flags", placed_on(&[LIMA, PUNE]));
        let is_reported = |object: &Value| object["status"]["observedGeneration"] == 2;
        let time = fleet.time_until("status is written", || fleet.count(HOST, &FEDERATED_CONFIG_MAP, is_reported) == 1);
        assert!(time.await < 10 * SECOND);
        fleet.time_until("the copy goes", || fleet.count(OSLO, &CONFIG_MAP, |_| true) == 0).await;
    });
}

#[test]
fn a_failing_list_of_policies_is_retried_with_a_backoff() {
    Fleet::run(async |fleet| {
        fleet.add_namespace("app");
        fleet.add_object("app", "flags");
        fleet.settle().await;
        let is_list = |it: &Request| is_on_host(it, &POLICY) && it.verb == Verb::List;
        fleet.add_rule(move |it, fate| {
            if is_list(it) {
                refuse(fate)
            }
        });
        fleet.delete(&FEDERATED_CONFIG_MAP, "app", "flags");
        let lists = count(&fleet.settle().await, is_list);
        assert!((2..20).contains(&lists), "{lists}");
        fleet.lift_rules();
        fleet.time_until("it goes", || fleet.count(HOST, &FEDERATED_CONFIG_MAP, |_| true) == 0).await;
    });
}
