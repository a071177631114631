use std::sync::Arc;

use federation_crds::federated::FederatedStatus;
use serde_json::{Value, json};

use super::*;
use crate::{
    admission::Review,
    common::{Cause, Causes, Digest},
    copy::Observed,
    fleet::Cluster,
    inventory::decode_status,
    json::stored_length,
    kinds::Health,
    render::{Manifest, Overrides, Renderer},
    schedule::{NamespacePlacement, Placed, Selection, check_spread, place},
    source::decode_spec,
    status::{Departure, Disposition, Entry, State, Summary, compose},
    testing::{member, nested, render, target},
};

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("store-{number:04}.eu-north")).collect()
}

fn on(names: &[String]) -> Value {
    json!({"clusters": names.iter().map(|name| json!({"name": name})).collect::<Value>()})
}

fn entry(name: &str, operations: Value) -> Value {
    json!({"clusterName": name, "clusterOverrides": operations})
}

fn review(spec: &str, members: &[Cluster]) -> Review {
    crate::testing::admit(&target("example.com", "Widget"), spec, Some(members), &NamespacePlacement::Open, None)
}

/// What the controller finds wrong with the object as a whole. The webhook must refuse it in the same words.
fn plan_and_check(spec: &Value, fleet: &[String]) -> Result<(), String> {
    let (json, members) = (spec.to_string(), fleet.iter().map(|name| member(name, &[])).collect::<Vec<_>>());
    let outcome = decode_spec(&json).and_then(|spec| {
        let selection = Selection::of(&spec)?;
        let placed = place(&selection, &NamespacePlacement::Open)?;
        check_spread(json.len(), &spec, &selection, members.iter().filter(|member| placed(member) == Placed::Yes))
    });
    outcome.map_err(|problem| {
        assert_eq!((problem.reason, problem.stalled), (Reason::LimitExceeded, true));
        assert_eq!(review(&json, &members).faults, std::slice::from_ref(&problem.message));
        problem.message
    })
}

/// `check` gets the figure that its object is to have.
#[track_caller]
fn assert_is_exact(limit: &Limit, check: impl Fn(usize) -> Result<(), String>) {
    let Limit { most, counted, remedy } = limit;
    assert_eq!(check(*most), Ok(()));
    let refusal = check(most + 1).unwrap_err();
    assert!(refusal.ends_with(&format!("limit of {most} {counted} (it has {}); {remedy}", most + 1)), "{refusal}");
}

fn padded(mut spec: Value, bytes: usize) -> Value {
    spec["template"]["pad"] = "".into();
    spec["template"]["pad"] = "x".repeat(bytes - spec.to_string().len()).into();
    spec
}

#[test]
fn the_size_of_an_object_counts_the_status_of_its_members() {
    let fleet = names(100);
    let entries = 100 * (ENTRY_BYTES + fleet[0].len());
    assert_is_exact(&OBJECT, |bytes| plan_and_check(&padded(json!({}), bytes), &[]));
    for (placement, entries) in [(on(&fleet), entries), (json!({"clusterSelector": {}}), entries + "\"{}\"".len())] {
        assert_is_exact(&OBJECT, |bytes| {
            plan_and_check(&padded(json!({"placement": placement}), bytes - entries), &fleet)
        });
    }
}

#[test]
fn members_count_whether_named_or_selected() {
    assert_is_exact(&MEMBERS, |count| plan_and_check(&json!({"placement": on(&names(count))}), &[]));
    assert_is_exact(&MEMBERS, |count| plan_and_check(&json!({"placement": {"clusterSelector": {}}}), &names(count)));
}

#[test]
fn overrides_are_counted_by_entry_and_by_the_operations_of_one_member() {
    let entries = |count| names(count).iter().map(|name| json!({"clusterName": name})).collect::<Value>();
    assert_is_exact(&OVERRIDES, |count| plan_and_check(&json!({"overrides": entries(count)}), &[]));
    assert_is_exact(&OPERATIONS, |count| {
        let operations = (1..count).map(|number| json!({"path": format!("/{number}"), "value": 1})).collect();
        let shared = json!({"clusterSelector": {}, "clusterOverrides": [{"path": "/0", "value": 1}]});
        let spec = json!({"overrides": [shared, entry("a", operations)]});
        assert!(rendered(&spec, "b").is_ok());
        rendered(&spec, "a").map(drop)
    });
}

fn rendered(spec: &Value, name: &str) -> Result<Arc<Manifest>, String> {
    render(&target("example.com", "Widget"), spec, &member(name, &[])).map_err(|problem| problem.message)
}

#[test]
fn nesting_counts_in_the_spec_and_again_after_the_overrides() {
    assert_is_exact(&NESTING, |levels| plan_and_check(&json!({"template": nested(levels - 1)}), &[]));
    assert_is_exact(&NESTING, |levels| {
        let deeper = json!([{"path": "/a".repeat(50), "value": nested(levels - 50)}]);
        rendered(&json!({"template": nested(50), "overrides": [entry("a", deeper)]}), "a").map(drop)
    });
    let bottomless = format!(r#"{{"template": {}"#, "[".repeat(1_000_000));
    assert!(decode_spec(&bottomless).unwrap_err().message.contains("(it has 1000001)"));
}

#[test]
fn a_value_template_cannot_grow_a_manifest_beyond_a_request() {
    let name = "n".repeat(250);
    let spec = |rest: usize| {
        let template = "${cluster.name}".repeat(12_000) + &"x".repeat(rest);
        json!({"overrides": [entry(&name, json!([{"path": "/hosts", "valueTemplate": template}]))]})
    };
    let least = rendered(&spec(0), &name).unwrap().json().len();
    assert_is_exact(&MANIFEST, |bytes| rendered(&spec(bytes - least), &name).map(drop));
}

#[test]
fn different_manifests_add_up_and_equal_ones_do_not() {
    let fleet = names(128);
    let spec = |template_bytes: usize, value: &dyn Fn(usize) -> Value| {
        let operations = |number| json!([{"path": "/n", "value": value(number)}]);
        let entries: Value = fleet.iter().enumerate().map(|(number, name)| entry(name, operations(number))).collect();
        let template = json!({"pad": "x".repeat(template_bytes - r#"{"pad":""}"#.len())});
        json!({"template": template, "placement": on(&fleet), "overrides": entries})
    };
    let fitting = (1 << 20) - "/n100".len();
    assert_eq!(plan_and_check(&spec(fitting, &|number| json!(100 + number)), &fleet), Ok(()));
    for joined in [&fleet[..], &[]] {
        let refusal = plan_and_check(&spec(fitting, &|number| json!(873 + number)), joined).unwrap_err();
        assert!(refusal.contains(&format!("different manifests (it has {})", VARIANTS.most + 1)), "{refusal}");
    }
    assert_eq!(plan_and_check(&spec(1_400_000, &|number| json!(number % 3)), &fleet), Ok(()));

    let growing = json!([{"path": "/n", "valueTemplate": "${cluster.name}".repeat(20_000)}]);
    let overrides = json!([{"clusterSelector": {}, "clusterOverrides": growing}]);
    assert!(plan_and_check(&json!({"placement": on(&fleet), "overrides": overrides}), &fleet).is_err());
}

#[test]
fn real_use_is_within_the_limits() {
    let fleet = names(1_000);
    let each = |value: &dyn Fn(usize) -> usize| -> Value {
        let operations = |number| json!([{"path": "/metadata/labels/shard", "value": value(number).to_string()}]);
        fleet.iter().enumerate().map(|(number, name)| entry(name, operations(number))).collect()
    };
    let sized = |bytes: usize| json!({"spec": nested(42), "pad": "x".repeat(bytes)});
    for (template, members, overrides) in [
        (sized(100_000), &fleet[..], each(&|number| number)),
        (sized(1_131_000), &fleet[..], each(&|number| number % 3)),
        (sized((1_usize << 20).div_ceil(3) * 4), &fleet[..500], json!([])),
    ] {
        let spec = json!({"template": template, "placement": on(members), "overrides": overrides});
        assert_eq!(plan_and_check(&spec, &fleet), Ok(()));
        assert!(rendered(&spec, &fleet[0]).is_ok());
    }
}

#[test]
fn members_with_equal_entries_are_rendered_once_and_each_told_of_its_own() {
    let faulty = json!([{"path": format!("/no/{}", "x".repeat(100_000)), "value": 1}]);
    let spec =
        decode_spec(&json!({"overrides": [entry("a", faulty.clone()), entry("b", faulty)]}).to_string()).unwrap();
    let (target, overrides) = (target("", "ConfigMap"), Overrides::new(spec.overrides.as_deref().unwrap()));
    let mut renderer = Renderer::new(&target, None, "flags", &spec);
    for (name, place) in [("a", "spec.overrides[0]."), ("b", "spec.overrides[1].")] {
        assert_eq!(overrides.for_member(&member(name, &[])), Ok(vec![0]));
        let message = renderer.render(&member(name, &[])).unwrap_err().message;
        assert!(message.starts_with(place) && message.ends_with("/no does not exist in the template"), "{message}");
        assert!(message.len() < 500);
    }
}

#[test]
fn an_object_that_is_over_a_limit_already_can_be_edited_towards_it() {
    let over = |extra| review(&padded(json!({}), OBJECT.most + extra).to_string(), &[]);
    let edited = over(1).excusing(&over(2_000));
    assert_eq!((edited.faults.len(), edited.doubts.len()), (0, 1));
}

fn status_of(spec_bytes: usize, members: &[String], collected: &Value, is_held: bool) -> FederatedStatus {
    let observed = Arc::new(Observed {
        health: Some(Health::Progressing),
        status: Some(collected.to_string().into()),
        ran: (!is_held).then(|| Digest::of(b"job")),
        ..Observed::default()
    });
    let disposition = if is_held { Disposition::Leaves(Departure::Unplaced) } else { Disposition::Stays };
    let summary = |state: State| {
        let entry = |name: &String| Entry {
            member: name.as_str().into(),
            wanted: true,
            disposition,
            state: state.clone(),
            observed: Some(observed.clone()),
            baseline: serde_json::from_value(json!({"operations": 999, "paths": 1_i64 << 52, "replicas": 99_999}))
                .unwrap(),
        };
        Summary { spec_bytes, entries: members.iter().map(entry).collect(), ..Summary::default() }
    };
    // An entry is longest where it has a problem, and keeps the health of a run from before.
    let before = compose(&FederatedStatus::default(), &summary(State::InSync), "2026-01-01T00:00:00Z").unwrap();
    let causes =
        Causes::from_list(&[Cause::NamespaceProtected, Cause::KeptContents, Cause::InUse, Cause::NamespacePlacement]);
    let mut problem = Problem::terminal(Reason::NamespaceNotFederated, "<".repeat(2_000));
    if is_held {
        (problem.reason, problem.held_for) = (Reason::RemovalHeld, causes);
    }
    compose(&before, &summary(State::Problem(problem)), "2026-01-01T00:00:00Z").unwrap()
}

#[test]
fn an_object_within_its_limit_always_has_room_for_its_status() {
    const ETCD: usize = 1_536 << 10;
    const METADATA: usize = 4 << 10;
    for (count, spare, is_held) in [
        (3, 0, true),
        (3, 100_000, false),
        (1_000, 0, false),
        (1_000, 100_000, true),
        (1_000, 600_000, true),
        (MEMBERS.most, 0, true),
    ] {
        let members = names(count);
        let collected: Value = (0..40).map(|field| (field.to_string(), "&".repeat(field * field / count))).collect();
        let spec_bytes = OBJECT.most - spare - least_size(0, None, members.iter().map(String::as_str));
        let status = status_of(spec_bytes, &members, &collected, is_held);
        let stored = spec_bytes + stored_length(&serde_json::to_string(&status).unwrap());
        assert!(stored + METADATA <= ETCD, "{stored} bytes with {count} members and {spare} to spare");
        assert_eq!(status.clusters.len(), count);
        assert!(status.conditions[0].message.as_ref().unwrap().len() > 1_000, "the first cause is given in full");
    }
}

#[test]
fn a_deep_collected_status_cannot_make_the_ledger_unreadable() {
    let status = status_of(0, &names(1), &json!({"phase": "Up", "tree": nested(125)}), false);
    assert_eq!(status.clusters[0].remote_status, Some(json!({"phase": "Up", "kubefed.io/truncated": true})));
    assert_eq!(decode_status(&serde_json::to_string(&status).unwrap()), status);
}

#[test]
fn the_docs_give_each_figure() {
    let docs = include_str!("../../../../docs/reference/limits.md").replace(',', "");
    for (row, limit) in [
        ("Size of a federated object", OBJECT),
        ("Nesting of a spec", NESTING),
        ("Members of one object", MEMBERS),
        ("Override entries", OVERRIDES),
        ("All different manifests", VARIANTS),
        ("Override operations", OPERATIONS),
        ("Size of a manifest", MANIFEST),
    ] {
        let line = docs.lines().find(|line| line.starts_with(&format!("| {row}"))).unwrap();
        let figure = line.split('|').nth(2).unwrap().split_whitespace().next();
        assert_eq!(figure, Some(limit.most.to_string().as_str()), "{line}");
    }
}
