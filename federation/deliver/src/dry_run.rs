//! The dry run of an apply.

use federation_plan::copy::{flaws::Flaws, ownership::FieldsEntry};
use serde_json::Value;

use crate::{
    failure::Failure,
    flawed::{Write, is_flaw},
    push::Copies,
    sighting::Observation,
};

/// What the member would store.
pub(crate) struct DryRun {
    pub object: Value,
    /// The `managedFields` of `object`.
    pub entries: Vec<FieldsEntry>,
    pub flaws: Option<Flaws>,
}

impl DryRun {
    /// Says what the member would ignore.
    pub fn warning(&self) -> Option<String> {
        self.flaws.as_ref().map(|flaws| flaws.record().warning())
    }
}

impl Copies {
    /// Tries the apply with the `managedFields` that the copy has now.
    pub(crate) async fn dry_run(&self, write: &Write<'_>) -> Result<DryRun, Failure> {
        let (json, flaws) = match self.api.send(write.apply(write.manifest).dry_run()).await {
            Err(error) if is_flaw(&error) => {
                let flaws = self.accepted_flaws(write).await?;
                (self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run()).await?, Some(flaws))
            }
            outcome => (outcome?, None),
        };
        let (mut object, entries) =
            (serde_json::from_slice(&json)?, Observation::decode(&self.spec, &json)?.meta.managed_fields);
        if let Some(flaws) = flaws.as_ref().filter(|flaws| flaws.has_repeats()) {
            flaws.restore_repeats(write.manifest, &mut object);
        }
        Ok(DryRun { object, entries, flaws })
    }
}
