//! Fixtures for this crate's tests.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    admission::{AdmissionContext, Review, review_federated},
    common::Problem,
    fleet::Cluster,
    inventory::Inventory,
    kinds::{Shape, Target},
    planner::Source,
    render::{Manifest, Renderer},
    schedule::NamespacePlacement,
    source::{Options, decode_spec},
};

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(20_261_225), cases: 1_000, failure_persistence: None, ..Config::default() }
}

pub fn member(name: &str, labels: &[(&str, &str)]) -> Cluster {
    Cluster {
        name: name.into(),
        labels: labels.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        ..Cluster::default()
    }
}

pub fn target(group: &str, kind: &str) -> Target {
    Target::new(group, "v1", kind)
}

pub fn render(target: &Target, spec: &impl Serialize, member: &Cluster) -> Result<Arc<Manifest>, Problem> {
    Renderer::new(target, Some("shop"), "web", &decode_spec(&serde_json::to_string(spec).unwrap())?).render(member)
}

pub fn manifest(group: &str, kind: &str, template: impl Serialize) -> Arc<Manifest> {
    render(&target(group, kind), &json!({"template": template}), &member("a", &[])).unwrap()
}

/// The manifest of an object with this value in `kubefed.io/ignore-fields`.
pub fn ignoring(paths: &str, template: impl Serialize) -> Arc<Manifest> {
    let (target, spec) = (target("apps", "Thing"), decode_spec(&json!({"template": template}).to_string()).unwrap());
    let options = Options { ignore_fields: Some(paths.into()), ..Options::default() };
    Renderer::new(&target, Some("shop"), "web", &spec).ignoring(&options, None).render(&member("a", &[])).unwrap()
}

/// Maps within each other, so many levels deep.
pub fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!({"a": inner}))
}

/// What admission says of a new object `shop/web` with this spec.
pub fn admit(
    target: &Target,
    spec: &str,
    members: Option<&[Cluster]>,
    namespace: &NamespacePlacement,
    shape: Option<&Shape>,
) -> Review {
    let (options, status) = (&Options::default(), &Default::default());
    let source = Source {
        target,
        kind: "Federated",
        namespace: Some("shop"),
        name: "web",
        uid: "uid",
        deleted_at: None,
        tombstone: None,
        spec,
        options,
    };
    let inventory = Inventory { status, generation: 1, deleting: false, has_finalizer: false };
    review_federated(source, inventory, AdmissionContext { members, system_namespace: "system", namespace, shape })
}
