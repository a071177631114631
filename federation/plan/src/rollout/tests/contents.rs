//! What makes a revision, and what a member at an older one gets.

use std::sync::Arc;

use super::*;
use crate::{
    render::Renderer,
    rollout::{
        assignments::RevisionAssignments,
        revisions::{Arrival, Revision, RevisionCache, Selected, account_for},
        variants::StagedRenderer,
    },
    schedule::Selection,
    source::decode_spec,
    testing::target,
};

const COUNT: &str = "/spec/replicas";

fn spec(image: &str, counts: &[(&str, u32)]) -> Value {
    let entry = |(name, count): &(&str, u32)| json!({"clusterName": name, "clusterOverrides": [{"path": COUNT, "value": count}]});
    json!({"template": {"spec": {"image": image, "replicas": 1}}, "overrides": counts.iter().map(entry).collect::<Value>()})
}

fn object(spec: &Value, released: Option<&Value>) -> Selected {
    let (spec, released) = (spec.to_string().into(), released.map(|spec| spec.to_string().into()));
    Selected {
        uid: "uid".into(),
        name: "FederatedThing/web".into(),
        resource: "things.here".into(),
        spec,
        released,
        ..Selected::default()
    }
}

fn named(name: &str, like: &Selected) -> Selected {
    Selected { uid: name.into(), name: format!("FederatedThing/{name}"), ..like.clone() }
}

fn deleted(object: &Selected) -> Selected {
    Selected { is_deleted: true, spec: "{}".into(), ..object.clone() }
}

#[derive(Default)]
struct Shelf {
    status: Status,
    revisions: BTreeMap<i64, Arc<Revision>>,
}

impl Shelf {
    fn cache(&self) -> RevisionCache {
        RevisionCache::new(&self.status, self.revisions.clone())
    }

    /// Returns whether that made a revision.
    fn take_in(&mut self, objects: &[&Selected]) -> bool {
        let is_changed = self.cache().changes(objects).is_some();
        if is_changed {
            let mut new = RevisionRecord::default();
            new.number = self.status.latest_revision + 1;
            self.revisions.insert(new.number, self.cache().next(objects, 0).into());
            record(&mut self.status, new, false, Timestamp::UNIX_EPOCH);
        }
        let cache = self.cache();
        account_for(&mut self.status, &cache, objects);
        is_changed
    }

    /// The image and replicas of member a at a revision.
    fn copy(&self, object: &Selected, revision: i64) -> Option<String> {
        let mut status = self.status.clone();
        status.stable_revision = revision;
        let (live, a, target) = (decode_spec(&object.spec).unwrap(), member("a", &[]), target("example.com", "Thing"));
        let assignments = RevisionAssignments::new("shop", &status, None, self.cache());
        let variants = assignments.variants(object, &live, &Selection::of(&live).unwrap(), [&a].into_iter());
        if variants.release.deletes_from("a") {
            return Some("deleted".into());
        }
        let mut renderer =
            StagedRenderer::new(&live, Some(&variants), |spec| Renderer::new(&target, None, "web", spec));
        let copy = renderer.render(&a).ok()?.to_value();
        Some(format!("{} x{}", copy["spec"]["image"].as_str()?, copy["spec"]["replicas"]))
    }
}

#[test]
fn placement_and_scheduled_counts_make_no_revision_and_reach_members_that_wait() {
    let scheduled = |spec: Value| Selected { count_path: Some(COUNT.into()), ..object(&spec, None) };
    let mut shelf = Shelf::default();
    assert!(shelf.take_in(&[&object(&spec("v1", &[]), None)]));
    let mut placed = spec("v1", &[]);
    placed["placement"] = json!({"clusterSelector": {}});
    assert!(!shelf.take_in(&[&object(&placed, None)]));
    assert!(shelf.take_in(&[&object(&spec("v2", &[("a", 2)]), None)]));
    assert!(shelf.take_in(&[&object(&spec("v2", &[("a", 3)]), None)]), "without a preference, a count is an override");

    let split = scheduled(spec("v2", &[("b", 4), ("a", 5)]));
    assert!(!shelf.take_in(&[&split]));
    assert_eq!([1, 2].map(|revision| shelf.copy(&split, revision).unwrap()), ["v1 x5", "v2 x5"]);
    let left_behind = Selected { count_path: None, ..split };
    assert!(!shelf.take_in(&[&left_behind]));
    assert_eq!(shelf.copy(&left_behind, 1).unwrap(), "v1 x5");
}

#[test]
fn an_object_has_no_past_from_before_it_last_came_under_the_policy() {
    let [first, outside, rejoined] = ["v1", "outside", "rejoined"].map(|image| spec(image, &[]));
    let mut shelf = Shelf::default();
    shelf.take_in(&[&object(&first, None)]);
    assert_eq!(shelf.copy(&object(&first, None), 0), None);

    assert!(!shelf.take_in(&[]), "a departure starts no rollout");
    let back = object(&rejoined, Some(&outside));
    assert_eq!(shelf.copy(&back, 1).unwrap(), "outside x1");
    assert!(shelf.take_in(&[&back]));
    let back = object(&rejoined, None);
    assert_eq!([1, 2].map(|revision| shelf.copy(&back, revision).unwrap()), ["outside x1", "rejoined x1"]);
}

#[test]
fn a_spec_that_is_placed_nowhere_is_not_thereby_released() {
    let (mut shelf, object) = (Shelf::default(), object(&spec("v1", &[]), None));
    shelf.take_in(&[&object]);
    let live = decode_spec(&object.spec).unwrap();
    for stable in [0, 1] {
        shelf.status.stable_revision = stable;
        let assignments = RevisionAssignments::new("shop", &shelf.status, None, shelf.cache());
        let variants = assignments.variants(&object, &live, &Selection::of(&live).unwrap(), [].into_iter());
        assert_eq!(variants.release.is_whole(), stable == 1);
    }
}

#[test]
fn losing_what_a_revision_added_is_a_revert() {
    let (mut shelf, old) = (Shelf::default(), object(&spec("v1", &[]), None));
    let added = named("added", &old);
    shelf.take_in(&[&old]);
    shelf.take_in(&[&old, &added]);
    let is_reverted = |objects: &[&Selected], stable| shelf.cache().is_reverted(objects, stable);
    assert_eq!(
        [is_reverted(&[&old], 1), is_reverted(&[&old], 2), is_reverted(&[&old, &added], 1), is_reverted(&[&added], 1)],
        [true, false, false, false]
    );
}

#[test]
fn a_deleted_object_lives_on_in_earlier_revisions_and_a_new_one_of_its_name_inherits_them() {
    let (mut shelf, old) = (Shelf::default(), object(&spec("v1", &[]), None));
    let copies = |shelf: &Shelf, object: &Selected| -> Vec<_> {
        (1..=shelf.status.latest_revision).map(|at| shelf.copy(object, at).unwrap_or("untouched".into())).collect()
    };
    shelf.take_in(&[&old]);
    let gone = deleted(&old);
    assert_eq!(copies(&shelf, &gone), ["v1 x1"], "no member loses it before a revision says so");
    assert_eq!(shelf.cache().changes(&[&gone]).unwrap(), "FederatedThing/web (deleted)");
    assert!(shelf.take_in(&[&gone]) && !shelf.take_in(&[&gone]));
    assert!(shelf.take_in(&[&gone, &named("other", &old)]));
    assert_eq!(copies(&shelf, &gone), ["v1 x1", "deleted", "deleted"]);

    let heir = Selected { uid: "heir".into(), ..object(&spec("v2", &[]), None) };
    assert_eq!(copies(&shelf, &Selected { resource: "things.elsewhere".into(), ..heir.clone() })[0], "untouched");
    assert!(shelf.take_in(&[&heir]));
    assert_eq!(copies(&shelf, &heir), ["v1 x1", "untouched", "untouched", "v2 x1"]);
    assert_eq!(copies(&shelf, &deleted(&heir)), ["v1 x1", "untouched", "untouched", "v2 x1"]);
}

#[test]
fn a_deletion_needs_no_stages_only_if_the_stable_revision_is_known_to_do_without_the_object() {
    let old = object(&spec("v1", &[]), None);
    for (arrival, expected) in [(Arrival::Created, true), (Arrival::Existing, false)] {
        let (mut shelf, added) = (Shelf::default(), Selected { arrival, ..named("added", &old) });
        shelf.take_in(&[&old]);
        shelf.take_in(&[&deleted(&old), &added]);
        let again = Selected { uid: "again".into(), ..old.clone() };
        assert_eq!(shelf.cache().is_proven(&[&again, &deleted(&added)], 1), expected, "{arrival:?}");
        assert!(!shelf.cache().is_proven(&[&deleted(&old), &deleted(&added)], 1));
    }
}

#[test]
fn a_deleted_workload_whose_counts_are_lost_is_left_as_it_is() {
    let (mut shelf, web) =
        (Shelf::default(), Selected { count_path: Some(COUNT.into()), ..object(&spec("v1", &[]), None) });
    shelf.take_in(&[&web]);
    let gone = Selected { count_path: None, ..deleted(&web) };
    assert_eq!(shelf.copy(&gone, 1), None);
    let counts = content::unstaged_part(&decode_spec(&spec("secret", &[("a", 5)]).to_string()).unwrap(), Some(COUNT));
    assert_eq!(counts.template, None);
    assert_eq!(shelf.copy(&Selected { spec: json!(counts).to_string().into(), ..gone }, 1).unwrap(), "v1 x5");
}

#[test]
fn an_object_that_was_held_while_it_was_away_takes_up_its_place_unless_the_rollout_has_moved_on() {
    let mut shelf = Shelf::default();
    let [first, second] = ["v1", "v2"].map(|image| object(&spec(image, &[]), None));
    assert!(shelf.take_in(&[&first]) && shelf.take_in(&[&second]) && !shelf.take_in(&[]));
    assert!(!shelf.cache().is_reverted(&[], 1));
    let back = Selected { arrival: Arrival::Returned, ..second.clone() };
    assert_eq!(shelf.copy(&back, 1).unwrap(), "v1 x1");
    let mut moved_on = Fleet::new(json!({}), &["rest"]);
    moved_on.edit(false);
    moved_on.status.absent.clone_from(&shelf.status.absent);
    moved_on.step();
    assert_eq!((&moved_on.status.departed, moved_on.status.absent.len()), (&shelf.status.absent, 0));
    assert!(!shelf.take_in(&[&back]) && !shelf.take_in(&[&second]));
}

#[test]
fn a_revision_that_was_read_back_shares_the_large_specs_that_are_still_declared() {
    let large = object(&spec(&"x".repeat(100_000), &[]), None);
    let (small, edited) = (named("small", &object(&spec("v1", &[]), None)), named("edited", &large));
    let mut shelf = Shelf::default();
    shelf.take_in(&[&large, &small, &edited]);
    let read: Revision = serde_json::from_str(&serde_json::to_string(&shelf.revisions[&1]).unwrap()).unwrap();
    let edited = Selected { spec: spec(&"y".repeat(100_000), &[]).to_string().into(), ..edited };
    assert!(read.sharing(&[&small, &edited]).is_none());

    let shared = read.sharing(&[&large, &small, &edited]).unwrap();
    assert!(shared == read && shared.sharing(&[&large, &small, &edited]).is_none());
    let earlier = shelf.cache();
    shelf.revisions.insert(1, shared.into());
    assert!(Arc::ptr_eq(shelf.cache().spec(&large, 1).unwrap(), &large.spec));
    assert!(shelf.cache() != earlier && shelf.cache() == shelf.cache());
}
