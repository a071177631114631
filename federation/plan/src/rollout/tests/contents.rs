//! What makes a revision, and what a member at an older one gets.

use std::sync::Arc;

use super::*;
use crate::{
    Renderer, Selection, decode_spec,
    testing::{member, target},
};

const COUNT: &str = "/spec/replicas";

fn spec(image: &str, counts: &[(&str, u32)]) -> Value {
    let entry = |(name, count): &(&str, u32)| json!({"clusterName": name, "clusterOverrides": [{"path": COUNT, "value": count}]});
    json!({"template": {"spec": {"image": image, "replicas": 1}}, "overrides": counts.iter().map(entry).collect::<Value>()})
}

fn object(spec: &Value, released: Option<&Value>) -> Selected {
    let (spec, released) = (spec.to_string().into(), released.map(|spec| spec.to_string().into()));
    Selected { uid: "uid".into(), name: "FederatedThing/web".into(), spec, released, count_path: None }
}

#[derive(Default)]
struct Shelf {
    status: Status,
    revisions: BTreeMap<i64, Arc<Revision>>,
}

impl Shelf {
    fn library(&self) -> Library {
        Library::new(&self.status, self.revisions.clone())
    }

    /// Returns whether that made a revision.
    fn take_in(&mut self, objects: &[&Selected]) -> bool {
        let is_changed = self.library().changes(objects).is_some();
        if is_changed {
            let mut new = RevisionRecord::default();
            new.number = self.status.latest_revision + 1;
            self.revisions.insert(new.number, self.library().next(objects, 0).into());
            record(&mut self.status, new, false, Timestamp::UNIX_EPOCH);
        }
        let library = self.library();
        account_for(&mut self.status, &library, objects);
        is_changed
    }

    /// The image and replicas of member a at a revision.
    fn copy(&self, object: &Selected, revision: i64) -> Option<String> {
        let mut status = self.status.clone();
        status.stable_revision = revision;
        let (live, a, target) = (decode_spec(&object.spec).unwrap(), member("a", &[]), target("example.com", "Thing"));
        let grants = Grants::new("shop", &status, None, self.library());
        let variants = grants.variants(object, (&live, &Selection::of(&live).unwrap()), [&a].into_iter());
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
    assert_eq!(shelf.copy(&Selected { uid: "created again".into(), ..object(&first, None) }, 1), None);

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
        let grants = Grants::new("shop", &shelf.status, None, shelf.library());
        let variants = grants.variants(&object, (&live, &Selection::of(&live).unwrap()), [].into_iter());
        assert_eq!(variants.release.is_whole(), stable == 1);
    }
}

#[test]
fn deleting_what_a_revision_added_is_a_revert() {
    let (mut shelf, old) = (Shelf::default(), object(&spec("v1", &[]), None));
    let added = Selected { uid: "added".into(), ..old.clone() };
    shelf.take_in(&[&old]);
    shelf.take_in(&[&old, &added]);
    let is_reverted = |objects: &[&Selected], stable| shelf.library().is_reverted(objects, stable);
    assert_eq!(
        [is_reverted(&[&old], 1), is_reverted(&[&old], 2), is_reverted(&[&old, &added], 1), is_reverted(&[&added], 1)],
        [true, false, false, false]
    );
}
