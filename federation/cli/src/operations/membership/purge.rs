//! Removes the copies from a member that is being unjoined.
//!
//! Each copy passes the same review as a removal by the manager, and passes it twice: to be listed for the user to
//! confirm, and on fresh reads just before it is deleted. Nobody can approve a removal once the member has left, so a
//! copy that would be held stays.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use federation_deliver::{Answer, Connection, MemberClient as _, PushMember, Query};
use federation_plan::{
    Problem, Reason,
    copy::{
        AdoptionPolicy, CopyMetadata, CopyRecord, Removal, Seen, Step, has_inherited_marks, next_step,
        ownership::Integrity,
    },
    fleet::Cluster,
    guard::{Action, Approvals},
    inventory::InventoryState,
    planner::{Plan, PlanRenderer, World},
    prune::{Fact, Findings, LookUp, RemovalFacts, review_with_look_ups},
};
use federation_runtime::REQUEST_DEADLINE;

use crate::{
    client::{Client, Deletion, ObjectRef, PartialObject, resource_of},
    fleet::{
        holds::approvals::StoredApprovals, host::Host, installation::Installation, snapshot::Snapshot,
        types::enabled::EnabledType,
    },
    terminal::{output, prompt},
};

/// How often a copy that keeps changing is reviewed before it is left.
const TRIES: usize = 5;

/// The copies that were listed for deletion. Those that contain others come last.
pub struct Purge<'a> {
    host: &'a Host,
    client: &'a Client,
    installation: Installation,
    member: Cluster,
    is_host: bool,
    listed: Vec<ListedCopy>,
}

struct ListedCopy {
    type_: Arc<EnabledType>,
    object: ObjectRef,
    uid: String,
}

/// What the host says of the copies under review.
struct HostState<'a> {
    snapshot: &'a Snapshot,
    approvals: &'a Approvals,
    /// For each namespace, one copy in it that is to stay. It is set only while the copies are being listed, when all
    /// the others count as gone.
    staying: Option<&'a BTreeMap<String, String>>,
}

#[derive(PartialEq)]
enum Disposal {
    Deleted,
    /// The copy stays, for this reason.
    Kept(String),
}

impl<'a> Purge<'a> {
    /// Reviews the member's copies, and notes in the report which will be deleted. It changes nothing.
    pub async fn plan(host: &'a Host, client: &'a Client, name: &str, cluster_id: &str) -> Result<Self> {
        let installation = Installation::read(&host.client, &host.namespace).await?;
        let (mut snapshot, scope) = (Snapshot::default(), host.confined_to());
        snapshot.read_context(&installation, scope).await?;
        if let Some(denied) = snapshot.read_objects(&installation, &installation.types, scope).await?.first() {
            bail!("nothing was changed, because you may not list {denied}, which say what must stay");
        }
        snapshot.read_tombstones(&installation, |_, _| true).await?;
        let approvals = &StoredApprovals::read(host).await?.approvals();
        let member = Cluster { name: name.into(), ..Cluster::default() };
        let mut purge = Self { host, client, installation, member, is_host: cluster_id == host.id, listed: Vec::new() };

        let (mut types, mut staying) = (purge.installation.types.clone(), BTreeMap::new());
        types.sort_by_key(|type_| !type_.rules().may_be_recreated());
        for type_ in types {
            for copy in client.list::<PartialObject>(&resource_of(&type_.target), scope).await? {
                let record = purge.record(&copy);
                if !record.is_ours() || record.terminating || inherits_marks(&copy) {
                    continue;
                }
                let object = ObjectRef::new(&type_.target, copy.metadata.namespace.as_deref(), copy.name());
                let state = HostState { snapshot: &snapshot, approvals, staying: Some(&staying) };
                if let Disposal::Kept(cause) = purge.review(&state, &type_, &object, record).await? {
                    purge.note_stays(&object, &cause);
                    staying.extend(object.namespace.clone().map(|namespace| (namespace, object.to_string())));
                } else {
                    let whole = if type_.is_namespace() { ", with all that is in it" } else { "" };
                    client.report.note(format!("{}: {object} will be deleted{whole}", client.name()));
                    purge.listed.push(ListedCopy { type_: type_.clone(), object, uid: copy.uid().into() });
                }
            }
        }
        Ok(purge)
    }

    /// Prints the copies that are listed, for a command whose report prints nothing until the end.
    pub fn print_listed(&self) {
        for ListedCopy { object, .. } in &self.listed {
            output::note(format_args!("{object} will be deleted"));
        }
    }

    /// Has the user confirm the deletion by typing the member's name.
    pub fn confirm(&self) -> Result<()> {
        let (name, count) = (&*self.member.name, self.listed.len());
        if count == 0 {
            return Ok(());
        }
        let action = format!("delete these {count} copies");
        let typed = prompt::ask(&format!("To {action}, type the member's name, {name}:"), &action)?;
        ensure!(typed == name, "that is not {name:?}, so nothing was changed");
        Ok(())
    }

    /// Deletes those of the listed copies that pass the review again, and returns their number.
    pub async fn carry_out(&self) -> Result<usize> {
        let (approvals, mut deleted) = (StoredApprovals::read(self.host).await?.approvals(), 0);
        for listed in &self.listed {
            match self.delete(listed, &approvals).await? {
                Disposal::Deleted => deleted += 1,
                Disposal::Kept(cause) => self.note_stays(&listed.object, &cause),
            }
        }
        Ok(deleted)
    }

    async fn delete(&self, ListedCopy { type_, object, uid }: &ListedCopy, approvals: &Approvals) -> Result<Disposal> {
        if self.client.report.is_dry_run() {
            return self.client.delete(object, uid).await.map(|()| Disposal::Deleted);
        }
        for _ in 0..TRIES {
            let Some(copy) = self.client.get::<PartialObject>(object).await? else { return Ok(Disposal::Deleted) };
            let record = self.record(&copy);
            if copy.uid() != uid {
                return Ok(Disposal::Kept("it is not the object that was listed".into()));
            } else if record.terminating {
                return Ok(Disposal::Deleted);
            }
            let mut snapshot = Snapshot::default();
            snapshot
                .read_object(&self.installation, type_, &type_.federated_key(object.namespace.as_deref(), &object.name))
                .await?;
            let outcome = self
                .review(&HostState { snapshot: &snapshot, approvals, staying: None }, type_, object, record)
                .await?;
            if outcome != Disposal::Deleted || self.client.delete_unchanged(object, &copy).await? == Deletion::Done {
                return Ok(outcome);
            }
        }
        Ok(Disposal::Kept("it kept changing".into()))
    }

    /// Has `federation_plan` decide whether the copy may be deleted.
    async fn review(
        &self,
        state: &HostState<'_>,
        type_: &EnabledType,
        object: &ObjectRef,
        copy: CopyRecord,
    ) -> Result<Disposal> {
        let stays = |cause: &str| Ok(Disposal::Kept(cause.into()));
        let Some(raw) = state.snapshot.object(type_, &type_.federated_key(object.namespace.as_deref(), &object.name))
        else {
            return stays("it has no federated object");
        };
        let (federated, members) = (state.snapshot.federated(&self.installation, type_, raw), &[&self.member]);
        // The schedule is left out, since a purge takes the copy wherever a preference would have placed it.
        let world = World {
            members,
            schedule: None,
            approvals: state.approvals,
            purged: Some(&self.member.name),
            ..federated.world()
        };
        let plan = federated.plan_in(world);
        let findings = Findings { is_quiet: true, ..Findings::default() };
        let mut facts =
            RemovalFacts { settings: &self.installation.settings.deletion_guard, is_host: self.is_host, findings };
        let look_up = |fact| self.look_up(state, &plan, object, fact);
        let removal = match review_with_look_ups(&plan, &self.member.name, Action::Remove, &mut facts, look_up).await? {
            Ok(Removal::Orphan) => return stays("it, or its namespace, is paused or marked to be kept"),
            Ok(removal) => removal,
            Err(problem) => return stays(problem.cause()),
        };
        let renderer = PlanRenderer::new(&plan, plan.mark(self.installation.federation_id().into()));
        let Some(mut desired) = renderer.absent(&self.member, InventoryState::Listed) else {
            return stays("it was not placed here");
        };
        desired.attach_permit(removal);
        let policy = AdoptionPolicy {
            adopt: false,
            overwrite: false,
            host_namespaces: self.is_host && type_.is_namespace(),
            marked_only: false,
        };
        match next_step(&desired, &Seen::Present(copy), policy) {
            Step::Delete => Ok(Disposal::Deleted),
            Step::Blocked(problem) => stays(problem.cause()),
            Step::Orphan => stays("it is the host's own"),
            _ => stays("it is no longer managed by this federation"),
        }
    }

    async fn look_up(&self, state: &HostState<'_>, plan: &Plan<'_>, object: &ObjectRef, fact: Fact) -> Result<LookUp> {
        let (connection, attempt) = (Connection::over(self.client.api().clone()), format!("look into {object}"));
        let (query, mut names) = match (&fact, state.staying) {
            (Fact::Count(_), _) => {
                let cause = "it is among those that its namespace's deletion takes";
                return Ok(LookUp::Unavailable(Problem::terminal(Reason::RemovalHeld, cause)));
            }
            (Fact::KeptCopies, Some(staying)) => (
                Some(self.installation.kept_copies_query(&object.name)),
                Vec::from_iter(staying.get(&object.name).cloned()),
            ),
            _ => {
                (Query::of_fact(&fact, plan.source.target, &object.name, self.installation.federation_id()), Vec::new())
            }
        };
        // `Fact::Inside` has no query: whatever is in a Namespace and has not gone before it is among the kept copies.
        if let Some(query) = query {
            let found =
                PushMember::new(&connection).query(query, REQUEST_DEADLINE).await.and_then(Answer::into_occupants);
            names.extend(found.map_err(|error| self.client.error(&attempt, &error))?);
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
        self.client.report.note(format!("{}: {object} stays: {cause}", self.client.name()));
    }
}

fn inherits_marks(PartialObject { metadata }: &PartialObject) -> bool {
    let managers = metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_deref());
    has_inherited_marks(metadata.owner_references.as_ref().map_or(0, Vec::len), managers)
}
