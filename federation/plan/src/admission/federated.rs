//! A `Federated<Kind>`.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashSet},
};

use federation_crds::marks::UNKNOWN_FIELDS_ANNOTATION;

use super::review::{MOST_FINDINGS, Review, not_a_member};
use crate::{
    common::Reason,
    fleet::Cluster,
    inventory::Inventory,
    kinds::Shape,
    planner::{Outcome, Phase, Plan, Source, Why, World, plan},
    render::{Overrides, Renderer},
    schedule::{NamespacePlacement, NamespaceState, Placed, Selection},
    source::{IGNORE_UNKNOWN_FIELDS, Override, Spec, decode_spec},
};

/// A review renders about this much at most, however many members there are.
const RENDERED_BYTES: usize = 1 << 20;

/// What is known of the object's surroundings. What is not known raises no doubt.
#[derive(Clone, Copy)]
pub struct AdmissionContext<'a> {
    pub members: Option<&'a [Cluster]>,
    pub system_namespace: &'a str,
    pub namespace: &'a NamespacePlacement,
    pub shape: Option<&'a Shape>,
}

/// Reviews a federated object. `inventory` has the status that the object keeps through the edit.
pub fn review_federated(source: Source<'_>, inventory: Inventory<'_>, context: AdmissionContext<'_>) -> Review {
    let mut review = Review::default();
    if let Some(unknown) = source.options.unknown.as_deref() {
        review.doubt(unknown);
    }
    if source.options.has_invalid_unknown_fields {
        review.fault(format!(
            "annotation {UNKNOWN_FIELDS_ANNOTATION} takes only the value {IGNORE_UNKNOWN_FIELDS:?}; write that, or remove it"
        ));
    }
    let mut members: Vec<&Cluster> = context.members.into_iter().flatten().collect();
    members.sort_by_key(|member| &member.name);
    let namespace = NamespaceState::of(context.namespace.clone());
    let plan = plan(source, World::new(&members, context.system_namespace, &namespace), inventory);
    // With no preference in the world, a plan's spec is the declared one.
    let planned = plan.placement().map(|placement| Cow::Borrowed(&placement.spec));
    let spec = match planned.map_or_else(|| decode_spec(source.spec).map(Cow::Owned), Ok) {
        Ok(spec) => spec,
        Err(problem) => {
            review.fault(problem.message);
            return review;
        }
    };
    let entries = spec.overrides.as_deref().unwrap_or_default();
    for fault in Overrides::new(entries).faults() {
        review.fault(fault.to_string());
    }
    let can_render = review.faults.is_empty();
    let selection = Selection::of(&spec).unwrap_or_else(|problem| {
        review.fault(problem.message);
        Selection::Named(BTreeSet::new())
    });

    let unjoined = check_names(&spec, &selection, context.members, &mut review);
    check_plan(&plan, &mut review);
    if can_render && !matches!(&plan.phase, Phase::Unusable(problem) if problem.reason == Reason::LimitExceeded) {
        // The namespace may be placed on a member later, so every member that the object asks for is tried.
        let asked_for = members.iter().copied().chain(&unjoined).filter(|member| selection.includes(member));
        check_copies(source, &spec, asked_for, context.shape, &mut review);
    }
    review
}

/// Checks the members' names in the spec. Returns stand-ins for those that the placement names and that have not
/// joined.
fn check_names(spec: &Spec, selection: &Selection, members: Option<&[Cluster]>, review: &mut Review) -> Vec<Cluster> {
    let placement = spec.placement.clone().unwrap_or_default();
    if placement.clusters.is_some() && placement.cluster_selector.is_some() {
        review.doubt("spec.placement.clusterSelector is ignored, because spec.placement.clusters is set");
    }
    let mut seen = HashSet::new();
    for repeated in placement.clusters.iter().flatten().filter(|cluster| !seen.insert(&cluster.name)) {
        review.doubt(format!("spec.placement.clusters names {:?} twice", repeated.name));
    }

    let joined: HashSet<&str> = members.into_iter().flatten().map(|member| &*member.name).collect();
    let unjoined: Vec<_> = selection.names().filter(|name| !joined.contains(name)).collect();
    if members.is_some() {
        unjoined
            .iter()
            .take(MOST_FINDINGS)
            .for_each(|name| review.doubt(not_a_member("spec.placement.clusters", name, members)));
    }
    for (index, entry) in spec.overrides.iter().flatten().enumerate() {
        match entry.cluster_name.as_deref().filter(|name| !name.is_empty()) {
            Some(name) if members.is_some() && !joined.contains(name) => {
                review.doubt(not_a_member(&format!("spec.overrides[{index}]"), name, members));
            }
            None if entry.cluster_selector.is_none() => {
                review.doubt(format!("spec.overrides[{index}] is for no member; set clusterName or clusterSelector"));
            }
            _ => {}
        }
    }
    unjoined.into_iter().map(stand_in).collect()
}

fn check_plan(plan: &Plan<'_>, review: &mut Review) {
    let selection = match (&plan.phase, &plan.world.namespace.placement) {
        (Phase::Unusable(problem), NamespacePlacement::Invalid(_))
            if problem.reason == Reason::ComputePlacementFailed =>
        {
            return review.doubt(&problem.message);
        }
        (Phase::Unusable(problem), _) => return review.fault(&problem.message),
        (Phase::Deleting | Phase::BoundsOnly(_), _) => return,
        (_, NamespacePlacement::NotFederated) => {
            return review.doubt(
                "the namespace is not federated, so no member gets a copy; create a FederatedNamespace of its name in it",
            );
        }
        (Phase::Placed(placement), _) => placement.choice.selection(),
    };
    // The review does not know of a preference, which would replace the placement.
    let inventory = plan.inventory;
    let has_copy =
        |name: &str| inventory.listed_entry(name).is_some() && inventory.status.baseline.replicas_path.is_none();
    let mut slipped = plan.members.iter().filter(|it| has_copy(&it.member.name));
    if let Some((planned, slip)) = slipped.find_map(|planned| Some((planned, planned.slip.as_ref()?))) {
        let action = if planned.outcome == Outcome::Absent { "removal" } else { "update" };
        let words = slip.describe(planned.member, plan.world.members);
        review.doubt(format!("the {action} of the copy in {:?} will be held, because {words}", planned.member.name));
    } else if let (Selection::Matching(_), [_, ..], Some(cause)) = (selection, plan.world.members, plan.why_nowhere()) {
        review.doubt(format!("spec.placement.clusterSelector matches no member: {cause}"));
    }
    // A selector is often left wide on purpose, for the namespace to narrow it.
    let left_out = plan.members.iter().filter(|it| it.why == Why::Placement(Placed::OutsideNamespace));
    for planned in left_out.filter(|_| matches!(selection, Selection::Named(_))) {
        review.doubt(format!("{:?} gets no copy, because the namespace is not placed there", planned.member.name));
    }
}

fn check_copies<'a>(
    source: Source<'_>,
    spec: &Spec,
    placed: impl Iterator<Item = &'a Cluster>,
    shape: Option<&Shape>,
    review: &mut Review,
) {
    let (target, namespace, name) = (source.target, source.copy_namespace(), source.name);
    let entries = spec.overrides.as_deref().unwrap_or_default();
    let mut renderer = Renderer::new(target, namespace, name, spec).ignoring(source.options, None);
    if let Some(remark) = renderer.remark() {
        review.doubt(remark);
    }

    // Without overrides every member gets the same, also one that is placed later.
    let anyone = stand_in("");
    let members: Vec<_> = if entries.is_empty() { vec![&anyone] } else { placed.collect() };
    // Labels can change while the object stays as it is, so what depends on them is never certain to fail.
    let is_certain = !entries.iter().any(depends_on_labels);
    let (mut checked, mut failures) = (HashSet::new(), HashSet::new());
    for member in members {
        if (checked.len() + failures.len()) * source.spec.len() > RENDERED_BYTES {
            break;
        }
        match renderer.render(member) {
            Ok(manifest) if checked.insert(manifest.digest()) && manifest.version() == target.version => {
                for field in shape.map(|shape| shape.unknown_fields(&manifest.to_value())).unwrap_or_default() {
                    let outcome = match source.options.apply.ignore_unknown_fields {
                        true => " on the host, and members that lack it too get the copy without it",
                        false => {
                            ", so members will refuse the copy unless it already syncs with that field; correct the template or its overrides"
                        }
                    };
                    review.doubt(format!("{} has no field {field}{outcome}", target.kind));
                }
            }
            Err(problem) if failures.insert(problem.message.clone()) => match is_certain {
                true => review.fault(problem.message),
                false => review.doubt(format!("for {:?}, {}", member.name, problem.message)),
            },
            _ => {}
        }
    }
}

fn depends_on_labels(entry: &Override) -> bool {
    let mut templates = entry.cluster_overrides.iter().flatten().filter_map(|each| each.value_template.as_ref());
    entry.cluster_selector.is_some() || templates.any(|template| template.contains("${cluster.labels."))
}

fn stand_in(name: &str) -> Cluster {
    Cluster { name: name.into(), ..Cluster::default() }
}
