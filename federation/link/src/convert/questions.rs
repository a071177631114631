//! Converts questions and their answers.

use std::iter::repeat_n;

use federation_deliver::{Answer, MAX_PODS, Query, Topology};
use federation_plan::{replicas::Pod, shorten};
use federation_runtime::{ApiError, Key, Resource};

use super::{
    desired::{Payload, read_desired, read_spec, write_desired, write_spec},
    key::read_key,
};
use crate::wire;

/// Names from an agent end up in statuses on the host, so their length and number are bounded.
const LONGEST_NAME: usize = 253;
const MOST_NAMES: usize = 256;

pub(crate) fn write_query(query: Query) -> wire::Query {
    let reference = |Resource { group, version, plural }, key: Key| wire::ObjectRef {
        group,
        version,
        plural,
        key: key.to_string(),
    };
    match query {
        Query::Object { resource, key } => wire::Query::Object(reference(resource, key)),
        Query::Scale { resource, key } => wire::Query::Scale(reference(resource, key)),
        Query::Pods { namespace, selector } => wire::Query::Pods(wire::PodSelector { namespace, selector }),
        Query::FailingApis => wire::Query::FailingApis(()),
        Query::NamespaceOccupants { name, federation_id } => {
            wire::Query::NamespaceOccupants(wire::NamespaceRef { name, federation_id })
        }
        Query::OwnObjects { namespace, federation } => {
            wire::Query::OwnObjects(wire::NamespaceRef { name: namespace, federation_id: federation })
        }
        Query::KeptCopies { namespace, judged } if judged.is_empty() => wire::Query::KeptCopies(namespace),
        Query::KeptCopies { namespace, judged } => {
            wire::Query::OtherKeptCopies(wire::OtherKeptCopies { namespace, judged })
        }
        Query::DefinitionOccupants { name } => wire::Query::DefinitionOccupants(name),
        Query::DependentClaims { group, kind, key } => {
            wire::Query::DependentClaims(wire::Owner { group, kind, key: key.to_string() })
        }
        Query::DryRun { spec, key, desired } => {
            let (spec, desired) =
                (Some(write_spec(&spec)), Some(write_desired(&key, Some(&desired), Payload::WithManifest)));
            wire::Query::DryRun(wire::DryRun { spec, desired }.into())
        }
        Query::Copies(spec) => wire::Query::Copies(write_spec(&spec)),
        Query::UncheckedCopies(spec) => wire::Query::UncheckedCopies(write_spec(&spec)),
    }
}

/// Returns `None` for a malformed query, and for those that the agent answers without its `MemberClient`.
pub(crate) fn read_query(query: wire::Query) -> Option<Query> {
    let resource = |named: &wire::ObjectRef| Resource::new(&named.group, &named.version, &named.plural);
    Some(match query {
        wire::Query::Object(named) => Query::Object { resource: resource(&named), key: read_key(&named.key).ok()? },
        wire::Query::Scale(named) => Query::Scale { resource: resource(&named), key: read_key(&named.key).ok()? },
        wire::Query::Pods(wire::PodSelector { namespace, selector }) => Query::Pods { namespace, selector },
        wire::Query::FailingApis(()) => Query::FailingApis,
        wire::Query::NamespaceOccupants(wire::NamespaceRef { name, federation_id }) => {
            Query::NamespaceOccupants { name, federation_id }
        }
        wire::Query::OwnObjects(wire::NamespaceRef { name, federation_id }) => {
            Query::OwnObjects { namespace: name, federation: federation_id }
        }
        wire::Query::KeptCopies(namespace) => Query::KeptCopies { namespace, judged: Vec::new() },
        wire::Query::OtherKeptCopies(wire::OtherKeptCopies { namespace, judged }) => {
            Query::KeptCopies { namespace, judged }
        }
        wire::Query::DefinitionOccupants(name) => Query::DefinitionOccupants { name },
        wire::Query::DependentClaims(wire::Owner { group, kind, key }) => {
            Query::DependentClaims { group, kind, key: read_key(&key).ok()? }
        }
        wire::Query::DryRun(dry_run) => {
            let (spec, desired) = (read_spec(&dry_run.spec?), dry_run.desired?);
            Query::DryRun {
                key: read_key(&desired.key).ok()?,
                desired: read_desired(&desired, &spec, None).ok()??,
                spec: spec.into(),
            }
        }
        wire::Query::Copies(spec) => Query::Copies(read_spec(&spec).into()),
        wire::Query::UncheckedCopies(spec) => Query::UncheckedCopies(read_spec(&spec).into()),
        wire::Query::Probe(()) | wire::Query::Topology(()) | wire::Query::Upgrade(_) => return None,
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

/// Returns the error for an answer that is not of the kind that was asked for.
pub(crate) fn read_failure(answer: wire::Answer) -> ApiError {
    ApiError::Transport(match answer {
        wire::Answer::Failed(cause) => shorten(&cause, 1024),
        _ => "the agent's answer does not fit the question".into(),
    })
}

pub(crate) fn read_name(name: &str) -> String {
    shorten(name, LONGEST_NAME)
}

pub(crate) fn read_names(names: Vec<String>) -> impl Iterator<Item = String> {
    names.into_iter().take(MOST_NAMES).map(|name| read_name(&name))
}
