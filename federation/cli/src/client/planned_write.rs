//! A write that is described first, so that a command can have all of its writes checked before it makes one.

use anyhow::{Result, ensure};
use federation_crds::marks::FIELD_MANAGER;
use federation_runtime::Request;
use serde_json::{Value, json};

use super::{connection::Client, object::ObjectRef, report::Action};

/// What a command is going to do to one object.
pub struct PlannedWrite {
    pub object: ObjectRef,
    pub operation: Operation,
}

/// Each variant that writes stands for the [`Client`]'s method of that name.
pub enum Operation {
    Create(Value),
    Apply(Value),
    Merge(Value),
    Delete {
        uid: String,
    },
    /// The object is as it should be, and is only reported.
    Keep,
}

impl ObjectRef {
    pub fn planned(self, operation: Operation) -> PlannedWrite {
        PlannedWrite { object: self, operation }
    }
}

impl PlannedWrite {
    pub fn is_change(&self) -> bool {
        !matches!(self.operation, Operation::Keep)
    }

    /// Makes the write as a dry run. That finds missing rights, a role that grants more than the caller has, and the
    /// refusals of validation and admission.
    ///
    /// Returns what the server would store. If the object's namespace or the role that it binds is still to come, the
    /// server checks the caller's rights and no more, and that gives `None`.
    pub async fn dry_run(&self, cluster: &Client) -> Result<Option<Value>> {
        let object = &self.object;
        let request = match &self.operation {
            Operation::Create(fields) => object.create_request(FIELD_MANAGER, fields.clone()),
            Operation::Apply(fields) => object.apply_request(fields.clone())?,
            Operation::Merge(fields) => Request::merge_patch(object.path()?, FIELD_MANAGER, fields),
            // A server ignores the query of a deletion that has a body, so the body asks for the dry run too.
            Operation::Delete { uid } => {
                Request::delete(object.path()?, &json!({"dryRun": ["All"], "preconditions": {"uid": uid}}))
            }
            Operation::Keep => return Ok(None),
        };
        match cluster.send(request.dry_run()).await {
            Ok(stored) => Ok(Some(stored)),
            Err(error) if error.missing_object().is_some() => Ok(None),
            Err(error) => Err(cluster.error(&format!("write {object}"), &error)),
        }
    }

    /// Checks only the caller's right to the write, for one that the server cannot judge until an earlier one is made.
    pub async fn check_right(&self, cluster: &Client) -> Result<()> {
        let object = &self.object;
        let (verb, name) = match self.operation {
            Operation::Create(_) => ("create", String::new()),
            Operation::Apply(_) | Operation::Merge(_) => ("patch", object.name.clone()),
            Operation::Delete { .. } => ("delete", object.name.clone()),
            Operation::Keep => return Ok(()),
        };
        ensure!(
            cluster.may(verb, &ObjectRef { name, ..object.clone() }).await?,
            "context {:?} may not {verb} {object}\nGet that right granted, or use a context that has it, and run the \
             command again.",
            cluster.name()
        );
        Ok(())
    }

    /// Makes the write, and records it in the report.
    pub async fn carry_out(self, cluster: &Client) -> Result<()> {
        let object = &self.object;
        match self.operation {
            Operation::Create(fields) => cluster.create(object, fields).await.map(drop),
            Operation::Apply(fields) => cluster.apply(object, fields).await,
            Operation::Merge(fields) => cluster.merge(object, fields).await,
            Operation::Delete { uid } => cluster.delete(object, &uid).await,
            Operation::Keep => {
                cluster.report.record(cluster.name(), object, Action::Unchanged);
                Ok(())
            }
        }
    }
}
