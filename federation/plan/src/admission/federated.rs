//! A `Federated<Kind>`.

use std::collections::{BTreeSet, HashSet};

use federation_crds::federated::{FederatedSpec, Override};

use super::{Review, Shape, not_a_member};
use crate::{
    Member, NamespaceGate, Placed, Renderer, Selection, Target, decode_spec, limits::check_spread,
    overrides::Overrides, place,
};

/// A review renders about this much at most, however many members there are.
const RENDERED_BYTES: usize = 1 << 20;

/// The object under review. It has no `Debug`, because its spec may hold a Secret.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub target: &'a Target,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    /// As JSON.
    pub spec: &'a str,
}

/// What is known around the object. What is not known raises no doubt.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub members: Option<&'a [Member]>,
    pub gate: &'a NamespaceGate,
    pub shape: Option<&'a Shape>,
}

pub fn review_federated(subject: Subject<'_>, setting: Setting<'_>) -> Review {
    let mut review = Review::default();
    let is_namespace = subject.target.is_namespace();
    if let Some(namespace) = subject.namespace.filter(|namespace| is_namespace && *namespace != subject.name) {
        review.fault(format!("a FederatedNamespace must be named {namespace:?}, like its namespace"));
    }
    let spec = match decode_spec(subject.spec) {
        Ok(spec) => spec,
        Err(problem) => {
            review.fault(problem.message);
            return review;
        }
    };
    let entries = spec.overrides.as_deref().unwrap_or_default();
    Overrides::new(entries).faults().into_iter().for_each(|fault| review.fault(fault));
    let can_render = review.faults.is_empty();
    let selection = Selection::of(&spec).unwrap_or_else(|problem| {
        review.fault(problem.message);
        Selection::Named(BTreeSet::new())
    });

    let strangers = check_names(&spec, &selection, setting.members, &mut review);
    let members = setting.members.unwrap_or_default();
    check_gate(&selection, setting.gate, members, &mut review);
    if let Ok(placed) = place(&selection, setting.gate)
        && let placed = members.iter().filter(|member| placed(member) == Placed::Yes)
        && let Err(problem) = check_spread(subject.spec.len(), &spec, &selection, placed)
    {
        review.fault(problem.message);
    } else if can_render && let Ok(placed) = place(&selection, &NamespaceGate::Open) {
        let placed = members.iter().chain(&strangers).filter(|member| placed(member) == Placed::Yes);
        let subject = Subject { namespace: subject.namespace.filter(|_| !is_namespace), ..subject };
        check_copies(subject, &spec, placed, setting.shape, &mut review);
    }
    review
}

/// Returns stand-ins for the members that the placement names and that have not joined.
fn check_names(
    spec: &FederatedSpec,
    selection: &Selection,
    members: Option<&[Member]>,
    review: &mut Review,
) -> Vec<Member> {
    let placement = spec.placement.clone().unwrap_or_default();
    if placement.clusters.is_some() && placement.cluster_selector.is_some() {
        review.doubt("spec.placement.clusterSelector is ignored, because spec.placement.clusters is set");
    }
    let mut seen = HashSet::new();
    for repeated in placement.clusters.iter().flatten().filter(|cluster| !seen.insert(&cluster.name)) {
        review.doubt(format!("spec.placement.clusters names {:?} twice", repeated.name));
    }

    let joined: HashSet<&str> = members.into_iter().flatten().map(|member| &*member.name).collect();
    let strangers: Vec<_> = selection.names().filter(|name| !joined.contains(name)).collect();
    if members.is_some() {
        strangers.iter().for_each(|name| review.doubt(not_a_member("spec.placement.clusters", name)));
    }
    if let (Selection::Matching(selector), Some(members @ [_, ..])) = (selection, members)
        && !members.iter().any(|member| selector.matches(&member.labels))
    {
        review.doubt("spec.placement.clusterSelector matches no member, so any copies are removed; check its labels");
    }
    for (index, entry) in spec.overrides.iter().flatten().enumerate() {
        match entry.cluster_name.as_deref().filter(|name| !name.is_empty()) {
            Some(name) if members.is_some() && !joined.contains(name) => {
                review.doubt(not_a_member(&format!("spec.overrides[{index}]"), name));
            }
            None if entry.cluster_selector.is_none() => {
                review.doubt(format!("spec.overrides[{index}] is for no member; set clusterName or clusterSelector"));
            }
            _ => {}
        }
    }
    strangers.into_iter().map(stand_in).collect()
}

fn check_gate(selection: &Selection, gate: &NamespaceGate, members: &[Member], review: &mut Review) {
    match place(selection, gate) {
        Err(problem) => review.doubt(problem.message),
        Ok(_) if *gate == NamespaceGate::NotFederated => review.doubt(
            "the namespace is not federated, so no member gets a copy; create a FederatedNamespace of its name in it",
        ),
        // A selector is often left wide on purpose, for the namespace to narrow it.
        Ok(_) if matches!(selection, Selection::Matching(_)) => {}
        Ok(placed) => {
            for member in members.iter().filter(|member| placed(member) == Placed::OutsideNamespace) {
                review.doubt(format!("{:?} gets no copy, because the namespace is not placed there", member.name));
            }
        }
    }
}

fn check_copies<'a>(
    subject: Subject<'_>,
    spec: &FederatedSpec,
    placed: impl Iterator<Item = &'a Member>,
    shape: Option<&Shape>,
    review: &mut Review,
) {
    let Subject { target, namespace, name, .. } = subject;
    let entries = spec.overrides.as_deref().unwrap_or_default();
    let mut renderer = Renderer::new(target, namespace, name, spec);
    renderer.remark().into_iter().for_each(|remark| review.doubt(remark));

    // Without overrides every member gets the same, also one that is placed later.
    let anyone = stand_in("");
    let members: Vec<_> = if entries.is_empty() { vec![&anyone] } else { placed.collect() };
    // Labels can change while the object stays as it is, so what depends on them is never certain to fail.
    let is_certain = !entries.iter().any(depends_on_labels);
    let (mut checked, mut failures) = (HashSet::new(), HashSet::new());
    for member in members {
        if (checked.len() + failures.len()) * subject.spec.len() > RENDERED_BYTES {
            break;
        }
        match renderer.render(member) {
            Ok(manifest) if checked.insert(manifest.digest()) && manifest.version() == target.version => {
                for field in shape.map(|shape| shape.unknown_fields(&manifest.to_value())).unwrap_or_default() {
                    review.doubt(format!(
                        "{} has no field {field}, so members will ignore it; correct the template or its overrides",
                        target.kind
                    ));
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

fn stand_in(name: &str) -> Member {
    Member { name: name.into(), ..Member::default() }
}
