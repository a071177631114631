//! The owner of the objects, and people who meddle with the copies.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    model::{Declared, Intent, KINDS, Kind, MEMBERS, Model, Placement, REVISION, RING_LABEL, revision_of},
    stage::Stage,
};
use crate::fixtures::poll;

const OBJECTS: usize = 60;
/// They are placed everywhere and never deleted, so only a deletion by hand may change their UIDs.
const PERMANENT: usize = 12;
const PERMANENT_PREFIX: &str = "permanent";
/// So few that a change of a member's label stays within the deletion guard's limit.
const MOST_IN_RING: usize = 12;
const PAUSE: Duration = Duration::from_millis(400);
/// A member that is down does not hold up the edits for longer.
const MEDDLING: Duration = Duration::from_secs(1);
const MISSED: &str = "try by hand, with no copy or no answer";

pub struct Editor<'a> {
    stage: &'a Stage,
    model: &'a RefCell<Model>,
    rng: Rng,
    revision: u64,
    pub tally: BTreeMap<&'static str, usize>,
}

impl<'a> Editor<'a> {
    pub fn new(stage: &'a Stage, model: &'a RefCell<Model>, rng: Rng) -> Self {
        Self { stage, model, rng, revision: 0, tally: BTreeMap::new() }
    }

    pub async fn populate(&mut self) {
        self.relabel().await;
        for (number, kind) in KINDS.into_iter().cycle().take(PERMANENT).enumerate() {
            let (name, placement) = (format!("{PERMANENT_PREFIX}-{number:02}"), Placement::Named(MEMBERS.into()));
            self.store(Declared { kind, name, revision: 0, placement }).await;
        }
        for _ in PERMANENT..OBJECTS {
            self.create().await;
        }
    }

    /// Edits what only a leader that has reached every member, for every kind, can deliver.
    pub async fn touch_every_kind(&mut self) {
        for number in 0..KINDS.len() {
            self.store(self.intent().objects[&format!("{PERMANENT_PREFIX}-{number:02}")].clone()).await;
        }
    }

    pub async fn edit_until(&mut self, calm: &CancellationToken) {
        while calm.run_until_cancelled(sleep(PAUSE)).await.is_some() {
            let edit = self.edit().await;
            *self.tally.entry(edit).or_default() += 1;
        }
    }

    async fn edit(&mut self) -> &'static str {
        let objects = self.intent().objects;
        let chosen = self.rng.choice(objects.values()).unwrap().clone();
        let is_permanent = chosen.name.starts_with(PERMANENT_PREFIX);
        match self.rng.u8(..100) {
            0..20 if objects.len() < OBJECTS => {
                self.create().await;
                "create"
            }
            0..20 if !is_permanent => {
                self.delete(&chosen).await;
                "delete"
            }
            20..40 if !is_permanent && chosen.placement != Placement::Ring => {
                let placement = self.some_members();
                self.store(Declared { placement, ..chosen }).await;
                "place elsewhere"
            }
            40..43 => {
                self.relabel().await;
                "relabel a member"
            }
            43..50 => self.spoil_copy(&chosen).await,
            50..53 => self.delete_copy(&chosen).await,
            _ => {
                self.store(chosen).await;
                "change content"
            }
        }
    }

    async fn create(&mut self) {
        let reused = self.rng.bool().then(|| self.model.borrow_mut().free_names.pop()).flatten();
        let kind: Kind = self.rng.choice(KINDS).unwrap();
        let (kind, name) = reused.unwrap_or((kind, format!("{}-{}", kind.name.to_lowercase(), self.revision)));
        let in_ring = self.intent().objects.values().filter(|it| it.placement == Placement::Ring).count();
        let placement =
            if self.rng.u8(..4) == 0 && in_ring < MOST_IN_RING { Placement::Ring } else { self.some_members() };
        self.store(Declared { kind, name, revision: 0, placement }).await;
    }

    /// Creates or replaces an object, at a new revision.
    async fn store(&mut self, mut declared: Declared) {
        self.revision += 1;
        declared.revision = self.revision;
        let Stage { host, namespace, .. } = self.stage;
        let (collection, object) = (declared.kind.federated_objects(namespace), declared.federated(namespace));
        let (path, mut next) = (format!("{collection}/{}", declared.name), self.intent());
        let what = format!("{} is at revision {} on {:?}", declared.name, declared.revision, declared.placement);
        let (method, target, body) = match next.objects.insert(declared.name.clone(), declared) {
            None => (Method::POST, &collection, object),
            // A try that was given up may be stored late. The test keeps it from undoing a later edit.
            Some(before) => {
                let field = format!("/spec/template{REVISION}");
                let test = json!({"op": "test", "path": field, "value": before.revision.to_string()});
                (Method::PATCH, &path, json!([test, {"op": "replace", "path": "/spec", "value": object["spec"]}]))
            }
        };
        let is_stored = |stored: &Value| revision_of(&stored["spec"]["template"]) == self.revision;
        let send = async || match host.send(method.clone(), target, &body).await {
            Err(failure) if !host.get(&path).await.is_ok_and(|stored| is_stored(&stored)) => Err(failure.cause),
            _ => Ok(()),
        };
        self.commit(&what, next, self.revision, send).await;
    }

    async fn delete(&self, declared: &Declared) {
        let path = format!("{}/{}", declared.kind.federated_objects(&self.stage.namespace), declared.name);
        let mut next = self.intent();
        next.objects.remove(&declared.name);
        let send = async || match self.stage.host.send(Method::DELETE, &path, &Value::Null).await {
            // A server that has just started answers 404 for a type that it has yet to load, but names no object.
            Err(failure) if failure.code != Some(404) || !failure.cause.contains(&declared.name) => Err(failure.cause),
            _ => Ok(()),
        };
        self.commit(&format!("{} is deleted", declared.name), next, self.revision + 1, send).await;
    }

    async fn relabel(&mut self) {
        let (member, mut next) = (self.rng.choice(MEMBERS).unwrap(), self.intent());
        let side = if !next.ring.remove(member) && next.ring.insert(member) { "in" } else { "out" };
        let system = &self.stage.f.system_namespace;
        let path = format!("/apis/core.kubefed.io/v1beta1/namespaces/{system}/kubefedclusters/{member}");
        let patch = json!({"metadata": {"labels": {RING_LABEL: side}}});
        let send = async || self.stage.host.send(Method::PATCH, &path, &patch).await.map(drop).map_err(|it| it.cause);
        self.commit(&format!("{member} is {side} of the ring"), next, self.revision + 1, send).await;
    }

    /// Repeats a write until the host has it, so that the model is never in doubt for longer than one edit.
    async fn commit(&self, what: &str, next: Intent, revision: u64, send: impl AsyncFnMut() -> Result<(), String>) {
        self.model.borrow_mut().propose(&next);
        poll(PAUSE, what, send, Result::is_ok).await.unwrap();
        self.stage.record(what);
        self.model.borrow_mut().confirm(next, revision);
    }

    async fn spoil_copy(&mut self, declared: &Declared) -> &'static str {
        let Declared { kind, revision, .. } = declared;
        let spoilt = kind.content_at(revision + 10_000_000);
        let patch = json!([{"op": "replace", "path": kind.content, "value": spoilt}]);
        let member = self.rng.usize(..MEMBERS.len());
        if self.meddle(member, Method::PATCH, declared, &patch).await { "change a copy by hand" } else { MISSED }
    }

    async fn delete_copy(&mut self, declared: &Declared) -> &'static str {
        let member = self.rng.usize(..MEMBERS.len());
        let Some(uid) = self.model.borrow_mut().doom(&declared.name, MEMBERS[member]) else { return MISSED };
        let options = json!({"preconditions": {"uid": uid}});
        if self.meddle(member, Method::DELETE, declared, &options).await { "delete a copy by hand" } else { MISSED }
    }

    /// Returns whether the member confirmed the write.
    async fn meddle(&self, member: usize, method: Method, declared: &Declared, body: &Value) -> bool {
        let path = format!("{}/{}", declared.kind.copies(&self.stage.namespace), declared.name);
        self.stage.record(&format!("{method} {} in {} by hand", declared.name, MEMBERS[member]));
        let outcome = tokio::time::timeout(MEDDLING, self.stage.members[member].send(method, &path, body)).await;
        matches!(outcome, Ok(Ok(_)))
    }

    fn some_members(&mut self) -> Placement {
        Placement::Named(MEMBERS.into_iter().filter(|_| self.rng.u8(..3) > 0).collect())
    }

    fn intent(&self) -> Intent {
        self.model.borrow().intent.clone()
    }
}
