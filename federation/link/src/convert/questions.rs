//! Questions and their answers.

use std::iter::repeat_n;

use federation_deliver::{Answer, MAX_PODS, Query, Topology};
use federation_plan::{replicas::Pod, shorten};
use federation_runtime::{ApiError, Key, Resource};

use super::{
    orders::{read_order, read_spec, write_order, write_spec},
    read_key,
};
use crate::wire::{self, Subject};

/// Names from an agent end up in statuses on the host, so their length and number are bounded.
const LONGEST_NAME: usize = 253;
const MOST_NAMES: usize = 256;

pub(crate) fn write_query(query: Query) -> Subject {
    let reference = |Resource { group, version, plural }, key: Key| wire::Reference {
        group,
        version,
        plural,
        key: key.to_string(),
    };
    match query {
        Query::Object { resource, key } => Subject::Object(reference(resource, key)),
        Query::Scale { resource, key } => Subject::Scale(reference(resource, key)),
        Query::Pods { namespace, selector } => Subject::Pods(wire::PodSelector { namespace, selector }),
        Query::FailingApis => Subject::FailingApis(()),
        Query::NamespaceOccupants { name, federation_id } => {
            Subject::NamespaceOccupants(wire::Occupied { name, federation_id })
        }
        Query::OwnObjects { namespace, federation } => {
            Subject::OwnObjects(wire::Occupied { name: namespace, federation_id: federation })
        }
        Query::KeptCopies { namespace, judged } if judged.is_empty() => Subject::Leftovers(namespace),
        Query::KeptCopies { namespace, judged } => Subject::OtherLeftovers(wire::OtherLeftovers { namespace, judged }),
        Query::DefinitionOccupants { name } => Subject::DefinitionOccupants(name),
        Query::DependentClaims { group, kind, key } => {
            Subject::DependentClaims(wire::Owner { group, kind, key: key.to_string() })
        }
        Query::DryRun { spec, key, desired: order } => {
            let (spec, order) = (Some(write_spec(&spec)), Some(write_order(&key, Some(&order), true)));
            Subject::Rehearse(wire::Rehearsal { spec, order }.into())
        }
        Query::Copies(spec) => Subject::Copies(write_spec(&spec)),
        Query::UncheckedCopies(spec) => Subject::UncheckedCopies(write_spec(&spec)),
    }
}

/// `None` for a subject that is no query.
pub(crate) fn read_query(subject: Subject) -> Option<Query> {
    let resource = |named: &wire::Reference| Resource::new(&named.group, &named.version, &named.plural);
    Some(match subject {
        Subject::Object(named) => Query::Object { resource: resource(&named), key: read_key(&named.key).ok()? },
        Subject::Scale(named) => Query::Scale { resource: resource(&named), key: read_key(&named.key).ok()? },
        Subject::Pods(wire::PodSelector { namespace, selector }) => Query::Pods { namespace, selector },
        Subject::FailingApis(()) => Query::FailingApis,
        Subject::NamespaceOccupants(wire::Occupied { name, federation_id }) => {
            Query::NamespaceOccupants { name, federation_id }
        }
        Subject::OwnObjects(wire::Occupied { name, federation_id }) => {
            Query::OwnObjects { namespace: name, federation: federation_id }
        }
        Subject::Leftovers(namespace) => Query::KeptCopies { namespace, judged: Vec::new() },
        Subject::OtherLeftovers(wire::OtherLeftovers { namespace, judged }) => Query::KeptCopies { namespace, judged },
        Subject::DefinitionOccupants(name) => Query::DefinitionOccupants { name },
        Subject::DependentClaims(wire::Owner { group, kind, key }) => {
            Query::DependentClaims { group, kind, key: read_key(&key).ok()? }
        }
        Subject::Rehearse(rehearsal) => {
            let (spec, order) = (read_spec(&rehearsal.spec?), rehearsal.order?);
            Query::DryRun {
                key: read_key(&order.key).ok()?,
                desired: read_order(&order, &spec, None).ok()??,
                spec: spec.into(),
            }
        }
        Subject::Copies(spec) => Query::Copies(read_spec(&spec).into()),
        Subject::UncheckedCopies(spec) => Query::UncheckedCopies(read_spec(&spec).into()),
        Subject::Probe(()) | Subject::Topology(()) | Subject::Upgrade(_) => return None,
    })
}

pub(crate) fn write_answer(answer: Answer) -> wire::Answer {
    match answer {
        Answer::Absent => wire::Answer::Absent(()),
        Answer::Object(object) => wire::Answer::Object(object.to_string()),
        Answer::Scale { replicas, selector } => wire::Answer::Scale(wire::Scale { replicas, selector }),
        Answer::FailingApis(names) => wire::Answer::FailingApis(wire::Names { names }),
        Answer::Occupants(names) => wire::Answer::Occupants(wire::Names { names }),
        Answer::Pods(pods) => {
            let mut counted = wire::Pods::default();
            for pod in pods {
                match pod {
                    Pod::Ready => counted.ready += 1,
                    Pod::NotReady => counted.not_ready += 1,
                    Pod::Unschedulable(since) => counted.unschedulable_since.push(since),
                }
            }
            wire::Answer::Pods(counted)
        }
    }
}

pub(crate) fn read_answer(answer: wire::Answer) -> Result<Answer, ApiError> {
    Ok(match answer {
        wire::Answer::Absent(()) => Answer::Absent,
        wire::Answer::Object(json) => Answer::Object(serde_json::from_str(&json)?),
        wire::Answer::Scale(wire::Scale { replicas, selector }) => Answer::Scale { replicas, selector },
        wire::Answer::FailingApis(wire::Names { names }) => Answer::FailingApis(read_names(names).collect()),
        wire::Answer::Occupants(wire::Names { names }) => Answer::Occupants(read_names(names).collect()),
        wire::Answer::Pods(wire::Pods { ready, not_ready, unschedulable_since }) => {
            let scheduled = repeat_n(Pod::Ready, ready as usize).chain(repeat_n(Pod::NotReady, not_ready as usize));
            let unschedulable = unschedulable_since.into_iter().map(|since| Pod::Unschedulable(since.max(0)));
            Answer::Pods(scheduled.chain(unschedulable).take(MAX_PODS).collect())
        }
        other => return Err(read_failure(other)),
    })
}

pub(crate) fn write_topology(Topology { zones, region, nodes }: Topology) -> wire::Topology {
    wire::Topology { zones: zones.into_iter().collect(), region, nodes }
}

pub(crate) fn read_topology(wire::Topology { zones, region, nodes }: wire::Topology) -> Topology {
    Topology { zones: read_names(zones).collect(), region: region.as_deref().map(read_name), nodes }
}

/// For an answer that is not of the kind that was asked for.
pub(crate) fn read_failure(answer: wire::Answer) -> ApiError {
    ApiError::Transport(match answer {
        wire::Answer::Failed(cause) => shorten(&cause, 1024),
        _ => "the agent's answer does not fit the question".into(),
    })
}

pub(crate) fn read_name(name: &str) -> String {
    shorten(name, LONGEST_NAME)
}

fn read_names(names: Vec<String>) -> impl Iterator<Item = String> {
    names.into_iter().take(MOST_NAMES).map(|name| read_name(&name))
}
