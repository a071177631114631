//! Dry runs that ask what the member would store for a whole object in the place of a copy.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    copy::{clear_allocations, ownership::DryRuns},
    json::{Value, escape},
    render::{Manifest, Preconditions},
};
use federation_runtime::{ApiError, Key, Request};

use super::write::Write;
use crate::{
    cache::Decision,
    quirks::is_rejected,
    syncer::{LiveObject, Syncer},
};

/// How much of a copy's name a dry run's name keeps. The suffix then fits the shortest limit on a name, a CronJob's.
const KEPT_NAME_LENGTH: usize = 44;

/// Makes the dry runs for the update of one copy.
pub(crate) struct DryRunner<'a> {
    pub syncer: &'a Syncer,
    pub key: &'a Key,
    pub decision: &'a Decision,
    pub write: &'a Write<'a>,
    pub live: &'a LiveObject,
}

/// What the member would store, or why it would refuse the object.
pub(crate) type DryRunOutcome = Result<Value, ApiError>;

impl DryRunner<'_> {
    /// The manifest with our marks.
    pub fn body(&self, manifest: &Manifest) -> Result<Value, ApiError> {
        Ok(Value::parse(manifest.body(self.write.source, &Preconditions::default()))?)
    }

    /// Tries a plain update, which sets all defaults anew.
    pub async fn update(&self, object: Value) -> Result<DryRunOutcome, ApiError> {
        let operations = Value::from(self.replacement(&object));
        self.syncer.send_dry_run(Request::json_patch(self.write.path.into(), FIELD_MANAGER, &operations)).await
    }

    /// The operations of a JSON Patch that gives the copy the content of `object`. Unlike a `PUT` they need no version,
    /// so a controller that writes the copy's status meanwhile does not fail them.
    pub fn replacement(&self, object: &Value) -> Vec<Value> {
        let live = &self.live.object;
        let names = [object, live].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
        let content = names.filter(|name| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()));
        let mut pointers: Vec<_> = content.map(|name| format!("/{}", escape(name))).collect();
        pointers.extend(["annotations", "finalizers", "labels"].map(|name| format!("/metadata/{name}")));
        pointers.sort();
        pointers.dedup();
        let operation = |path: String| match object.pointer(&path) {
            Some(value) => Some(addition(path, value.clone())),
            None => live.pointer(&path).map(|_| Value::from_iter([("op", "remove"), ("path", &path)])),
        };
        pointers.into_iter().filter_map(operation).collect()
    }
}

/// The operation of a JSON Patch that sets a field.
pub(super) fn addition(path: String, value: Value) -> Value {
    Value::from_iter([("op", "add".into()), ("path", path.into()), ("value", value)])
}

impl Syncer {
    /// Makes a write as a dry run. The outer error is a failure of the request, and the inner one the member's refusal.
    pub(crate) async fn send_dry_run(&self, request: Request) -> Result<DryRunOutcome, ApiError> {
        match self.api.send(request.dry_run()).await {
            Ok(stored) => Ok(Ok(Value::parse(&stored)?)),
            Err(error) if is_rejected(&error) || error.already_exists() => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// What the member's admission would make of a new copy in the place of `live`.
    pub(crate) async fn create_under_another_name(
        &self,
        key: &Key,
        decision: &Decision,
        mut object: Value,
        live: &Value,
    ) -> Result<DryRunOutcome, ApiError> {
        clear_allocations(&self.spec.target, &mut object, live);
        let prefix = format!("{:.KEPT_NAME_LENGTH$}", key.name());
        object["metadata"]["name"] = format!("{}-dry-run", prefix.trim_end_matches('.')).into();
        let collection = self.written_to(decision).collection_path(key.namespace());
        self.send_dry_run(Request::create(collection, FIELD_MANAGER, object.to_json().into())).await
    }
}

/// A [`DryRunner`] that recalls the two dry runs of a takeover. The search for defaults often asks for the same again.
pub(super) struct RecallingDryRunner<'r> {
    dry_runner: &'r DryRunner<'r>,
    update: Option<Remembered>,
    creation: Option<Remembered>,
}

struct Remembered {
    object: Value,
    stored: Option<Value>,
}

impl<'r> RecallingDryRunner<'r> {
    pub fn new(dry_runner: &'r DryRunner<'r>) -> Self {
        Self { dry_runner, update: None, creation: None }
    }

    /// Tries an update and a creation, and returns what the member would store for those that it accepts.
    pub async fn try_and_remember(&mut self, update: Value, creation: Value) -> Result<Vec<Value>, ApiError> {
        let (updated, created) = (self.update(update.clone()).await?, self.create(creation.clone()).await?);
        self.update = Some(Remembered { object: update, stored: updated.clone() });
        self.creation = Some(Remembered { object: creation, stored: created.clone() });
        Ok(updated.into_iter().chain(created).collect())
    }
}

impl DryRuns for RecallingDryRunner<'_> {
    type Error = ApiError;

    async fn update(&self, object: Value) -> Result<Option<Value>, ApiError> {
        match self.update.as_ref().filter(|earlier| earlier.object == object) {
            Some(earlier) => Ok(earlier.stored.clone()),
            None => Ok(self.dry_runner.update(object).await?.ok()),
        }
    }

    async fn create(&self, object: Value) -> Result<Option<Value>, ApiError> {
        let DryRunner { syncer, key, decision, live, .. } = *self.dry_runner;
        match self.creation.as_ref().filter(|earlier| earlier.object == object) {
            Some(earlier) => Ok(earlier.stored.clone()),
            None => Ok(syncer.create_under_another_name(key, decision, object, &live.object).await?.ok()),
        }
    }
}
