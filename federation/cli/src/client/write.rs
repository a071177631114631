//! Creates, changes and deletes objects. Each write is recorded in the report, and stores nothing in a dry run.

use anyhow::Result;
use federation_crds::marks::FIELD_MANAGER;
use federation_runtime::Request;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    connection::Client,
    error::{CallError, is_missing, status_code},
    object::{ObjectRef, PartialObject},
    report::Action,
};

/// The result of [`Client::delete_unchanged`].
#[derive(PartialEq)]
pub enum Deletion {
    Done,
    /// The object has changed since it was read, and is still there.
    Changed,
}

impl Client {
    /// Creates an object that must not exist yet. A dry run returns `None`.
    pub async fn create(&self, object: &ObjectRef, fields: Value) -> Result<Option<PartialObject>> {
        let mut created = None;
        if !self.report.is_dry_run() {
            created = Some(self.write("create", object, object.create_request(FIELD_MANAGER, fields)).await?);
        }
        self.report.record(self.name(), object, Action::Created);
        Ok(created)
    }

    /// Creates an object, or leaves an existing one as it is.
    pub async fn create_if_absent(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        match self.get::<PartialObject>(object).await? {
            Some(_) => self.report.record(self.name(), object, Action::Unchanged),
            None => drop(self.create(object, fields).await?),
        }
        Ok(())
    }

    /// Creates or updates an object by server-side apply.
    pub async fn apply(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        self.patch(object, object.apply_request(fields)?).await
    }

    /// Sets the given fields of an existing object, whoever owns them. A null removes a field.
    pub async fn merge(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        self.patch(object, Request::merge_patch(object.path()?, FIELD_MANAGER, &fields)).await
    }

    /// Like [`Self::merge`], but in one request, and with no entry in the report.
    pub async fn merge_unreported(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        if !self.report.is_dry_run() {
            let request = Request::merge_patch(object.path()?, FIELD_MANAGER, &fields).metadata();
            self.write::<PartialObject>("update", object, request).await?;
        }
        Ok(())
    }

    /// Reads the object first, so that the report can say whether the patch has changed it.
    async fn patch(&self, object: &ObjectRef, request: Request) -> Result<()> {
        let request = if self.report.is_dry_run() { request.dry_run() } else { request };
        let action = match self.get::<Value>(object).await? {
            // The server might refuse a dry run, since the object's namespace may be still to come.
            None if self.report.is_dry_run() => Action::Created,
            None => self.write::<PartialObject>("create", object, request).await.map(|_| Action::Created)?,
            Some(before) => {
                let after = self.write("update", object, request).await?;
                if declared_part(before) == declared_part(after) { Action::Unchanged } else { Action::Configured }
            }
        };
        self.report.record(self.name(), object, action);
        Ok(())
    }

    /// Deletes the object with this UID. An object that is gone already counts as deleted.
    pub async fn delete(&self, object: &ObjectRef, uid: &str) -> Result<()> {
        self.delete_if(object, json!({"uid": uid})).await
    }

    /// Deletes the object only if it still has the UID and the resourceVersion with which it was `read`.
    pub async fn delete_unchanged(&self, object: &ObjectRef, read: &PartialObject) -> Result<Deletion> {
        match self
            .delete_if(object, json!({"uid": read.uid(), "resourceVersion": read.metadata.resource_version}))
            .await
        {
            Err(error) if status_code(&error) == Some(409) => Ok(Deletion::Changed),
            outcome => outcome.map(|()| Deletion::Done),
        }
    }

    async fn delete_if(&self, object: &ObjectRef, preconditions: Value) -> Result<()> {
        if !self.report.is_dry_run() {
            let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
            match self.write::<Value>("delete", object, Request::delete(object.path()?, &options)).await {
                Err(error) if !is_missing(&error) => return Err(error),
                _ => {}
            }
        }
        self.report.record(self.name(), object, Action::Deleted);
        Ok(())
    }

    pub(super) async fn write<T: DeserializeOwned>(
        &self,
        verb: &str,
        object: &ObjectRef,
        request: Request,
    ) -> Result<T> {
        self.send(request).await.map_err(|error| {
            // An admission webhook sees a Secret that is written or deleted, and may quote it in its refusal.
            let cause = if object.kind.ends_with("Secret") { error.without_values() } else { error.to_string() };
            CallError::new(&self.description(), &format!("{verb} {object}"), &error, &cause).into()
        })
    }
}

/// The object without the fields that change although nobody has declared a change.
fn declared_part(mut object: Value) -> Value {
    for path in ["/status", "/metadata/managedFields", "/metadata/resourceVersion"] {
        object.pointer_mut(path).map(Value::take);
    }
    object
}
