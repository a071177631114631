//! Removes a departing member's copies.
//!
//! Each passes the same review as a removal by the manager, and passes it twice: to be listed for the person who is
//! asked, and on fresh reads just before it is deleted. Nobody can approve a removal once the member has left, so what
//! would be held stays.

use std::{
    collections::BTreeMap,
    io::{IsTerminal, stdin},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use federation_deliver::{Answer, Connection, MemberClient as _, PushMember, Query};
use federation_plan::{
    Problem, Reason,
    copy::{
        AdoptionPolicy, CopyMetadata, CopyRecord, Removal, Seen, Step, has_inherited_marks, next_step,
        ownership::Integrity,
    },
    guard::{Action, Approvals},
    inventory::InventoryState,
    planner::{Plan, PlanRenderer, World},
    prune::{Fact, Findings, LookUp, RemovalFacts, review_with_look_ups},
};
use federation_runtime::{Key, REQUEST_DEADLINE};

use crate::{
    client::{Client, Deletion, ObjectRef, PartialObject, resource_of},
    fleet::{
        holds::approvals::Stored, host::Host, installation::Installation, snapshot::Declared, types::enabled::Type,
    },
    terminal::output,
};

/// How often a copy that keeps changing is reviewed before it is left.
const TRIES: usize = 5;

/// The copies that were listed for deletion. Those that contain others come last.
pub struct Purge<'a> {
    host: &'a Host,
    cluster: &'a Client,
    installation: Installation,
    member: federation_plan::fleet::Cluster,
    is_host: bool,
    listed: Vec<Listed>,
}

struct Listed {
    type_: Arc<Type>,
    object: ObjectRef,
    uid: String,
}

/// What the host says of the copies under review.
struct Evidence<'a> {
    declared: &'a Declared,
    approvals: &'a Approvals,
    /// While the copies are only being listed: by namespace, one that is to stay. All others count as gone.
    staying: Option<&'a BTreeMap<String, String>>,
}

#[derive(PartialEq)]
enum Outcome {
    Deleted,
    /// The words say why.
    Kept(String),
}

impl<'a> Purge<'a> {
    /// Works out what goes from the member of this name, and says so. It changes nothing.
    pub async fn plan(host: &'a Host, cluster: &'a Client, name: &str, cluster_id: &str) -> Result<Self> {
        let installation = Installation::read(&host.cluster, &host.namespace).await?;
        let (mut declared, scope) = (Declared::default(), host.confined_to());
        declared.read_surroundings(&installation, scope).await?;
        if let Some(denied) = declared.read_objects(&installation, &installation.types, scope).await?.first() {
            bail!("nothing was changed, because you may not list {denied}, which say what must stay");
        }
        declared.read_tombstones(&installation, |_, _| true).await?;
        let approvals = &Stored::read(host).await?.approvals();
        let member =
            federation_plan::fleet::Cluster { name: name.into(), ..federation_plan::fleet::Cluster::default() };
        let mut purge =
            Self { host, cluster, installation, member, is_host: cluster_id == host.id, listed: Vec::new() };

        let (mut types, mut staying) = (purge.installation.types.clone(), BTreeMap::new());
        types.sort_by_key(|type_| !type_.rules().may_be_recreated());
        for type_ in types {
            for copy in cluster.list::<PartialObject>(&resource_of(&type_.target), scope).await? {
                let record = purge.record(&copy);
                if !record.is_ours() || record.terminating || inherits_marks(&copy) {
                    continue;
                }
                let object = ObjectRef::new(&type_.target, copy.metadata.namespace.as_deref(), copy.name());
                let evidence = Evidence { declared: &declared, approvals, staying: Some(&staying) };
                if let Outcome::Kept(cause) = purge.review(&evidence, &type_, &object, record).await? {
                    purge.note_stays(&object, &cause);
                    staying.extend(object.namespace.clone().map(|namespace| (namespace, object.to_string())));
                } else {
                    let whole = if type_.is_namespace() { ", with all that is in it" } else { "" };
                    cluster.report.note(format!("{}: {object} will be deleted{whole}", cluster.name()));
                    purge.listed.push(Listed { type_: type_.clone(), object, uid: copy.uid().into() });
                }
            }
        }
        Ok(purge)
    }

    /// Asks a person. `is_shown`: the report has listed the copies already.
    pub fn confirm(&self, is_shown: bool) -> Result<()> {
        let (name, count) = (&*self.member.name, self.listed.len());
        if count == 0 {
            return Ok(());
        }
        for Listed { object, .. } in self.listed.iter().filter(|_| !is_shown) {
            output::note(format_args!("{object} will be deleted"));
        }
        if !stdin().is_terminal() {
            bail!(
                "nothing was changed, because there is no terminal to ask on\nTo delete these {count} copies, add --yes."
            );
        }
        output::note(format_args!("To delete these {count} copies, type the member's name, {name}:"));
        let mut typed = String::new();
        stdin().read_line(&mut typed).context("cannot read the answer")?;
        (typed.trim() == name).then_some(()).ok_or_else(|| anyhow!("that is not {name:?}, so nothing was changed"))
    }

    /// Deletes those of the listed copies that pass the review again, and returns their number.
    pub async fn carry_out(&self) -> Result<usize> {
        let (approvals, mut deleted) = (Stored::read(self.host).await?.approvals(), 0);
        for listed in &self.listed {
            match self.delete(listed, &approvals).await? {
                Outcome::Deleted => deleted += 1,
                Outcome::Kept(cause) => self.note_stays(&listed.object, &cause),
            }
        }
        Ok(deleted)
    }

    async fn delete(&self, Listed { type_, object, uid }: &Listed, approvals: &Approvals) -> Result<Outcome> {
        if self.cluster.report.is_dry_run() {
            return self.cluster.delete(object, uid).await.map(|()| Outcome::Deleted);
        }
        for _ in 0..TRIES {
            let Some(copy) = self.cluster.get::<PartialObject>(object).await? else { return Ok(Outcome::Deleted) };
            let record = self.record(&copy);
            if copy.uid() != uid {
                return Ok(Outcome::Kept("it is not the object that was listed".into()));
            } else if record.terminating {
                return Ok(Outcome::Deleted);
            }
            let mut declared = Declared::default();
            declared.read_object(&self.installation, type_, &federated_key(type_, object)).await?;
            let outcome =
                self.review(&Evidence { declared: &declared, approvals, staying: None }, type_, object, record).await?;
            if outcome != Outcome::Deleted || self.cluster.delete_unchanged(object, &copy).await? == Deletion::Done {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Kept("it kept changing".into()))
    }

    async fn review(
        &self,
        evidence: &Evidence<'_>,
        type_: &Type,
        object: &ObjectRef,
        copy: CopyRecord,
    ) -> Result<Outcome> {
        let stays = |cause: &str| Ok(Outcome::Kept(cause.into()));
        let Some(raw) = evidence.declared.object(type_, &federated_key(type_, object)) else {
            return stays("it has no federated object");
        };
        let (subject, members) = (evidence.declared.subject(&self.installation, type_, raw), &[&self.member]);
        // A purge takes the copy wherever a preference would have placed it.
        let world = World {
            members,
            schedule: None,
            approvals: evidence.approvals,
            purged: Some(&self.member.name),
            ..subject.world()
        };
        let plan = subject.plan_in(world);
        let findings = Findings { is_quiet: true, ..Findings::default() };
        let mut facts =
            RemovalFacts { settings: &self.installation.settings.deletion_guard, is_host: self.is_host, findings };
        let look_up = |fact| self.look_up(evidence, &plan, object, fact);
        let removal = match review_with_look_ups(&plan, &self.member.name, Action::Remove, &mut facts, look_up).await? {
            Ok(Removal::Orphan) => return stays("it, or its namespace, is paused or marked to be kept"),
            Ok(removal) => removal,
            Err(problem) => return stays(problem.cause()),
        };
        let orders = PlanRenderer::new(&plan, plan.mark(self.installation.federation_id().into()));
        let Some(mut order) = orders.absent(&self.member, InventoryState::Listed) else {
            return stays("it was not placed here");
        };
        order.attach_permit(removal);
        let policy = AdoptionPolicy {
            adopt: false,
            overwrite: false,
            host_namespaces: self.is_host && type_.is_namespace(),
            marked_only: false,
        };
        match next_step(&order, &Seen::Present(copy), policy) {
            Step::Delete => Ok(Outcome::Deleted),
            Step::Blocked(problem) => stays(problem.cause()),
            Step::Orphan => stays("it is the host's own"),
            _ => stays("it is no longer managed by this federation"),
        }
    }

    async fn look_up(
        &self,
        evidence: &Evidence<'_>,
        plan: &Plan<'_>,
        object: &ObjectRef,
        fact: Fact,
    ) -> Result<LookUp> {
        let (connection, attempt) = (Connection::over(self.cluster.api().clone()), format!("look into {object}"));
        let (query, mut names) = match (&fact, evidence.staying) {
            (Fact::Count(_), _) => {
                let cause = "it is among those that its namespace's deletion takes";
                return Ok(LookUp::Unavailable(Problem::terminal(Reason::RemovalHeld, cause)));
            }
            (Fact::KeptCopies, Some(staying)) => (
                Some(self.installation.leftovers_query(&object.name)),
                Vec::from_iter(staying.get(&object.name).cloned()),
            ),
            _ => {
                (Query::of_fact(&fact, plan.source.target, &object.name, self.installation.federation_id()), Vec::new())
            }
        };
        // Whatever is inside a Namespace and has not gone before it is among the leftovers.
        if let Some(query) = query {
            let found =
                PushMember::new(&connection).query(query, REQUEST_DEADLINE).await.and_then(Answer::into_occupants);
            names.extend(found.map_err(|error| self.cluster.error(&attempt, &error))?);
        }
        Ok(LookUp::Names(names))
    }

    fn record(&self, copy: &PartialObject) -> CopyRecord {
        let (metadata, none) = (&copy.metadata, BTreeMap::new());
        let [labels, annotations] = [&metadata.labels, &metadata.annotations].map(|it| it.as_ref().unwrap_or(&none));
        let (federation, terminating) = (self.installation.federation_id(), metadata.deletion_timestamp.is_some());
        CopyRecord::read(
            federation,
            CopyMetadata { uid: copy.uid(), labels, annotations, terminating },
            Integrity::Drifted { by: None },
        )
    }

    fn note_stays(&self, object: &ObjectRef, cause: &str) {
        self.cluster.report.note(format!("{}: {object} stays: {cause}", self.cluster.name()));
    }
}

fn inherits_marks(PartialObject { metadata }: &PartialObject) -> bool {
    let managers = metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_deref());
    has_inherited_marks(metadata.owner_references.as_ref().map_or(0, Vec::len), managers)
}

/// The key of the federated object that a copy comes from.
fn federated_key(type_: &Type, copy: &ObjectRef) -> Key {
    Key::new(if type_.is_namespace() { Some(&copy.name) } else { copy.namespace.as_deref() }, &copy.name)
}
