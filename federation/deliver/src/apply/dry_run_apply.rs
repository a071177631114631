//! The dry run of an apply.

use federation_plan::{
    copy::{flaws::Flaws, ownership::FieldsEntry},
    json::Value,
};

use super::write::Write;
use crate::{
    cache::Observation,
    quirks::is_shape_error,
    syncer::{Failure, Syncer},
};

/// What the member would store for an apply.
pub(crate) struct DryRunApply {
    pub object: Value,
    /// The `managedFields` of `object`.
    pub entries: Vec<FieldsEntry>,
    pub flaws: Option<Flaws>,
}

impl DryRunApply {
    /// The warning about the manifest's flaws, if it has any.
    pub fn warning(&self) -> Option<String> {
        self.flaws.as_ref().map(|flaws| flaws.record().warning())
    }
}

impl Syncer {
    /// Tries the apply with the `managedFields` that the copy has now.
    pub(crate) async fn dry_run_apply(&self, write: &Write<'_>) -> Result<DryRunApply, Failure> {
        let (json, flaws) = match self.api.send(write.apply(write.manifest).dry_run()).await {
            Err(error) if is_shape_error(&error) => {
                let flaws = self.accepted_flaws(write).await?;
                (self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run()).await?, Some(flaws))
            }
            outcome => (outcome?, None),
        };
        let (mut object, entries) = (Value::parse(&json)?, Observation::decode(&self.spec, &json)?.meta.managed_fields);
        if let Some(flaws) = flaws.as_ref().filter(|flaws| flaws.has_repeats()) {
            flaws.restore_repeats(write.manifest, &mut object);
        }
        Ok(DryRunApply { object, entries, flaws })
    }
}
