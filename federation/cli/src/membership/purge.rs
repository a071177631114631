//! Removes a departing member's copies.

use std::{
    collections::{HashMap, HashSet},
    io::{IsTerminal, stdin},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use federation_crds::{
    core::{FederatedTypeConfig, FederatedTypeConfigSpec},
    marks::{ORPHAN_ANNOTATION, PAUSED_ANNOTATION, PROTECT_ANNOTATION, is_set},
};
use federation_deliver::{Answer, Connection, Member, PushMember, Query};
use federation_plan::{
    CopyRecord, Source, Target,
    guard::{Claimant, reason_to_spare},
    ownership::Integrity,
};
use federation_runtime::REQUEST_DEADLINE;
use kube::ResourceExt;

use crate::{
    cluster::{Cluster, Head},
    host::Host,
    object::ObjectRef,
    output,
    types::{self, object_ref},
};

/// The copies to delete, with their UIDs. Those that contain others come last.
pub struct Purge(Vec<(ObjectRef, String)>);

struct Candidate {
    object: ObjectRef,
    uid: String,
    target: Target,
    spared_because: Option<String>,
}

impl Purge {
    /// Works out what goes, and says so. It changes nothing.
    pub async fn plan(host: &Host<'_>, member: &Cluster<'_>, is_host: bool) -> Result<Self> {
        let id: Arc<str> = host.settings.federation_id.as_deref().unwrap_or_default().into();
        let configs = types::configs(&host.cluster, Some(&host.namespace)).await?;
        let mut sheltered = HashSet::new();
        let gates = configs.iter().filter(|config| config.name_any() == FederatedTypeConfig::NAMESPACES);
        for config in gates.filter(|_| host.confined_to().is_none()) {
            let all: Vec<Head> = host.cluster.list_all(&(&config.spec.federated_type).into(), None).await?;
            sheltered.extend(all.iter().filter(|head| is_sheltered(head)).map(|head| head.name().to_owned()));
        }
        let mut candidates = Vec::new();
        for config in configs.iter().filter(|it| host.confined_to().is_none() || it.spec.target_type.is_namespaced()) {
            candidates.extend(copies_of(host, member, &id, &config.spec, &sheltered).await?);
        }
        candidates.sort_by_key(|candidate| !candidate.target.may_be_recreated());

        let connection = Connection::over(member.api());
        let asked = PushMember::new(&connection);
        let judged: Vec<String> = configs.iter().map(|config| config.spec.target_type.qualified_name()).collect();
        let (mut doomed, mut occupied) = (Vec::new(), HashSet::new());
        for Candidate { object, uid, target, mut spared_because } in candidates {
            if target.is_namespace() && spared_because.is_none() {
                let leftovers = async || {
                    connection
                        .leftovers(&object.name, &judged)
                        .await
                        .map_err(|error| member.explain(&format!("look into {object}"), &error, false))
                };
                if is_host {
                    spared_because = Some("it is the host's own".into());
                } else if occupied.contains(&object.name) || !leftovers().await?.is_empty() {
                    spared_because = Some("it holds copies that stay".into());
                }
            }
            let query = Query::occupants(&target, &object.name, &id);
            if let Some(query) = query.filter(|_| spared_because.is_none() && host.settings.deletion_guard.is_enabled())
            {
                let attempt = format!("look into {object}");
                spared_because = match asked.query(query, REQUEST_DEADLINE).await {
                    Ok(Answer::Occupants(names)) => {
                        (!names.is_empty()).then(|| format!("it holds {}", names.join(", ")))
                    }
                    Ok(_) => bail!("cannot {attempt}: the answer does not fit the question"),
                    Err(error) => return Err(member.explain(&attempt, &error, false)),
                };
            }
            let (context, whole) = (member.name(), if target.is_namespace() { ", with all that is in it" } else { "" });
            match spared_because {
                Some(cause) => {
                    member.report.note(format!("{context}: {object} stays, because {cause}"));
                    occupied.extend(object.namespace);
                }
                None => {
                    member.report.note(format!("{context}: {object} will be deleted{whole}"));
                    doomed.push((object, uid));
                }
            }
        }
        Ok(Self(doomed))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Asks a person. `is_shown`: the report has listed the copies already.
    pub fn confirm(&self, name: &str, is_shown: bool) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.0
            .iter()
            .filter(|_| !is_shown)
            .for_each(|(object, _)| output::note(format_args!("{object} will be deleted")));
        if !stdin().is_terminal() {
            bail!(
                "nothing was changed, because there is no terminal to ask on\nTo delete these {} copies, add --yes.",
                self.len()
            );
        }
        output::note(format_args!("To delete these {} copies, type the member's name, {name}:", self.len()));
        let mut typed = String::new();
        stdin().read_line(&mut typed).context("cannot read the answer")?;
        (typed.trim() == name).then_some(()).ok_or_else(|| anyhow!("that is not {name:?}, so nothing was changed"))
    }

    pub async fn carry_out(&self, member: &Cluster<'_>) -> Result<()> {
        for (object, uid) in &self.0 {
            member.delete(object, uid).await?;
        }
        Ok(())
    }
}

fn is_sheltered(federated: &Head) -> bool {
    [PROTECT_ANNOTATION, PAUSED_ANNOTATION, ORPHAN_ANNOTATION].iter().any(|key| is_set(federated.annotation(key)))
}

async fn copies_of(
    host: &Host<'_>,
    member: &Cluster<'_>,
    id: &Arc<str>,
    spec: &FederatedTypeConfigSpec,
    sheltered: &HashSet<String>,
) -> Result<Vec<Candidate>> {
    let kind = &spec.target_type;
    let target = Target::new(&kind.group, &kind.version, &kind.kind);
    let mut claimants = HashMap::new();
    if spec.propagation.is_enabled() {
        for head in host.cluster.list_all::<Head>(&(&spec.federated_type).into(), host.confined_to()).await? {
            let namespace = head.metadata.namespace.as_deref();
            if target.is_namespace() && namespace != Some(head.name()) {
                continue;
            }
            let claimant = Claimant {
                source: Source::new(id.clone(), head.uid(), head.metadata.generation.unwrap_or_default()).into(),
                is_sheltered: is_sheltered(&head) || namespace.is_some_and(|name| sheltered.contains(name)),
            };
            claimants.insert(object_ref(kind, namespace, head.name()).to_string(), claimant);
        }
    }
    let mut candidates = Vec::new();
    for Head { metadata } in member.list_all(&kind.into(), host.confined_to()).await? {
        let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        let (uid, terminating) = (metadata.uid.unwrap_or_default(), metadata.deletion_timestamp.is_some());
        let copy = CopyRecord::read(id, &uid, &labels, &annotations, terminating, Integrity::Drifted { by: None });
        if copy.is_ours() && !terminating {
            let object = object_ref(kind, metadata.namespace.as_deref(), &metadata.name.unwrap_or_default());
            let spared =
                reason_to_spare(&host.settings.deletion_guard, &target, &copy, claimants.get(&object.to_string()));
            candidates.push(Candidate { object, uid, target: target.clone(), spared_because: spared.map(Into::into) });
        }
    }
    Ok(candidates)
}
