//! The checks before the first write to an object that was there already.

use federation_plan::{
    Reason,
    copy::{
        CopyRecord, adoption_hold, checks_adoption, may_be_kubefeds,
        ownership::{changed_values, differing_values},
    },
    source::ApplyOptions,
};

use super::{dry_run_apply::DryRunApply, dry_runner::DryRunner, prepare::PreparedUpdate, write::Write};
use crate::{
    quirks::is_invalid,
    syncer::{Failure, Syncer},
};

impl Syncer {
    /// Whether [`Self::check_first_write`] has anything to check.
    pub(crate) fn needs_first_write_check(&self, copy: &CopyRecord, options: ApplyOptions) -> bool {
        may_be_kubefeds(copy) || checks_adoption(&self.spec.target, copy, options, self.spec.policy)
    }

    /// Declines an adoption that would change a value, and a takeover that a misspelt field would make remove one.
    pub(crate) async fn check_first_write(
        &self,
        dry_runner: &DryRunner<'_>,
        prepared: &mut PreparedUpdate<'_>,
    ) -> Result<(), Failure> {
        let DryRunner { write, live, decision, .. } = dry_runner;
        let Some(copy) = write.copy.filter(|copy| self.needs_first_write_check(copy, decision.desired.options()))
        else {
            return Ok(());
        };
        let (mut changes, flaws) =
            match self.dry_run_apply(&Write { manifest: &prepared.manifest, ..(*write).clone() }).await {
                Ok(DryRunApply { object, entries, flaws }) => (changed_values(&live.object, &object, &entries), flaws),
                // The real write moves fields first, and may then be accepted.
                Err(Failure::Api(error)) if is_invalid(&error) && may_be_kubefeds(copy) => return Ok(()),
                // An immutable field differs, or the real write would first remove a field that is in the way.
                Err(Failure::Api(error)) if is_invalid(&error) => {
                    drop(dry_runner.resolve_conflicts(prepared).await?);
                    (differing_values(&live.object, &prepared.manifest.to_value()), None)
                }
                Err(failure) => return Err(failure),
            };
        if may_be_kubefeds(copy) {
            changes.extend(prepared.extras.dropped());
            let misspelt = flaws.map(|flaws| flaws.misspelt_at_takeover(&changes)).unwrap_or_default();
            return self.refuse_unknown(Reason::UpdateFailed, write.manifest, &misspelt).await;
        }
        changes.extend(prepared.extras.lost());
        adoption_hold(&changes, live.entries()).map_or(Ok(()), |hold| Err(hold.into()))
    }
}
