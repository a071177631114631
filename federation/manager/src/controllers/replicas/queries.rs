//! The questions that scheduling puts to members.

use std::time::Duration;

use federation_deliver::{Answer, MemberClient, Query};
use federation_plan::{
    ReadyCondition,
    copy::{CopyMetadata, CopyRecord, ownership::Integrity},
    json::Value,
    replicas::{Count, CountResult, Scaling, Shortfall, replicas_path_in},
};
use federation_runtime::{ApiError, Failure, Key, Meta, Resource};
use futures::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::{sync::SemaphorePermit, time::timeout};

use super::fleet::ScheduledMember;
use crate::{
    host::{Host, now},
    shared::fleet::Connectivity,
};

/// The deadline for the wait for a slot, and then for each query.
const DEADLINE: Duration = Duration::from_secs(5);

/// The copies of one workload.
#[derive(Clone, Copy)]
pub(super) struct ScaledCopy<'a> {
    pub target: &'a Resource,
    pub key: &'a Key,
    /// Where a copy has its number of replicas, as a JSON Pointer.
    pub path: &'a str,
}

impl ScheduledMember {
    pub fn is_up(&self) -> bool {
        matches!(self.registered.connectivity, Connectivity::Up { .. })
    }

    /// Counts the replicas of one copy. `refused_since` is that of the member's last share, as a Unix time.
    pub async fn count_replicas(&self, host: &Host, copy: ScaledCopy<'_>, refused_since: Option<i64>) -> CountResult {
        let Some((client, _slot)) = self.acquire_slot().await else { return CountResult::Unasked };
        let counted = count(host, client, copy, refused_since).await;
        counted.map_or_else(|error| CountResult::Failed(error.to_string()), CountResult::Counted)
    }

    async fn acquire_slot(&self) -> Option<(&dyn MemberClient, SemaphorePermit<'_>)> {
        let Connectivity::Up { client, .. } = &self.registered.connectivity else { return None };
        Some((&**client, timeout(DEADLINE, self.query_slots.acquire()).await.ok()?.ok()?))
    }
}

async fn count(
    host: &Host,
    client: &dyn MemberClient,
    ScaledCopy { target, key, path }: ScaledCopy<'_>,
    refused_since: Option<i64>,
) -> Result<Count, ApiError> {
    let ask = |query| client.query(query, DEADLINE);
    let Answer::Object(copy) = ask(Query::Object { resource: target.clone(), key: key.clone() }).await? else {
        return Ok(Count::default());
    };
    // The Pods of somebody else's namesake replace none of ours.
    if !may_be_ours(host, copy["metadata"].decode()?) {
        return Ok(Count::default());
    }
    let number = |path| copy.pointer(path).and_then(Value::as_u64).and_then(|number| u32::try_from(number).ok());
    let (wanted, ready) = (number(path).unwrap_or(0), number("/status/readyReplicas"));
    let finish =
        |count: Count| Ok(count.with_shortfall(Shortfall::of(&copy, wanted), refused_since, now().0.as_second()));
    let without_pods = |ready| finish(Count { ready, ..Count::default() });
    if wanted == ready.unwrap_or(0) {
        return without_pods(wanted);
    }
    let selector = match ask(Query::Scale { resource: target.clone(), key: key.clone() }).await? {
        Answer::Scale { selector: Some(selector), .. } => selector,
        Answer::Scale { replicas, selector: None } => return without_pods(ready.unwrap_or(replicas)),
        _ => return without_pods(0),
    };
    match ask(Query::Pods { namespace: key.namespace().unwrap_or_default().into(), selector }).await? {
        Answer::Pods(pods) => finish(Count::of(&pods, wanted, now().0.as_second())),
        _ => without_pods(0),
    }
}

fn may_be_ours(host: &Host, meta: Meta) -> bool {
    let (terminating, integrity) = (meta.is_deleting(), Integrity::Drifted { by: None });
    let copy = CopyRecord::read(
        &host.federation_id,
        CopyMetadata { uid: &meta.uid, labels: &meta.labels, annotations: &meta.annotations, terminating },
        integrity,
    );
    !copy.terminating && copy.may_be_ours(host.config.sync_controller.adopts_resources())
}

/// Where the type keeps its replicas. For a custom type the host's CRD decides, since the answer is written to every
/// member. Without one, the first member whose CRD has a scale subresource does.
pub(super) async fn replicas_path(
    host: &Host,
    target: &Resource,
    scheduled: &[&ScheduledMember],
) -> Result<String, ReadyCondition> {
    let name = target.qualified_name();
    let not_scalable = || {
        let message = format!("{name} has no scale subresource; correct spec.targetKind, or delete this preference");
        ReadyCondition::stalled("NotScalable", message)
    };
    match Scaling::of(&target.group, &target.plural) {
        Scaling::At(path) => return Ok(path.into()),
        Scaling::Never => return Err(not_scalable()),
        Scaling::AsDefined => {}
    }
    let unread = |cause: String| {
        ReadyCondition::waiting("RetrievalFailed", format!("the manager must be able to get the CRD {name}: {cause}"))
    };
    if let Some(definition) = hosts_definition(host, &name).await.map_err(|error| unread(error.to_string()))? {
        return replicas_path_in(&definition, &target.version).ok_or_else(not_scalable);
    }
    let mut answers: FuturesUnordered<_> = scheduled.iter().map(|member| definition(member, &name)).collect();
    let (mut answered, mut failures) = (false, Vec::new());
    while let Some(answer) = answers.next().await {
        match answer {
            Some(Ok(Answer::Object(definition))) => match replicas_path_in(&definition, &target.version) {
                Some(path) => return Ok(path),
                None => answered = true,
            },
            Some(Ok(_)) => answered = true,
            Some(Err(failure)) => failures.push(failure.to_string()),
            None => {}
        }
    }
    // The least failure is shown and not the first, so that the message does not depend on which member was quicker.
    Err(match failures.into_iter().min() {
        None if answered => not_scalable(),
        cause => unread(cause.unwrap_or_else(|| "no member is ready".into())),
    })
}

/// The host's CRD of this name. An installation of scope Namespaced may not read it, and gets `None`.
async fn hosts_definition(host: &Host, name: &str) -> Result<Option<Value>, ApiError> {
    if host.confined_to().is_some() {
        return Ok(None);
    }
    let found = host.find(&Resource::of::<CustomResourceDefinition>(), &Key::new(None, name)).await?;
    Ok(found.map(|(_, json)| serde_json::from_slice(&json)).transpose()?)
}

/// Asks a member for a CRD. `None` if the member cannot be asked now.
async fn definition(member: &ScheduledMember, name: &str) -> Option<Result<Answer, Failure>> {
    let (client, _slot) = member.acquire_slot().await?;
    let resource = Resource::of::<CustomResourceDefinition>();
    let answer = client.query(Query::Object { resource, key: Key::new(None, name) }, DEADLINE).await;
    Some(answer.map_err(|error| format!("in {}: {error}", member.registered.cluster.name).into()))
}
