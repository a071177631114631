//! The garbage of one type: deletions that do not finish, and strays, which are copies without a federated object.

use federation_plan::copy::Desired;
use federation_runtime::{ApiError, Key, Priority};

use super::{Controller, state::State};
use crate::shared::garbage::Garbage;

impl Controller {
    pub fn garbage(&self, deleted_before: i64) -> Garbage {
        let mut state = self.state.lock();
        let State { objects, handles, kept_strays, .. } = &mut *state;
        let mut garbage = Garbage::default();

        // Every object is looked at, and not only the `blocked` ones: the host itself may refuse to let a finalizer go.
        for (key, tracked) in objects.iter() {
            let is_terminating = tracked.object.has_finalizer() && tracked.object.declared.tombstone.is_none();
            if is_terminating && tracked.object.deleted_at.is_some_and(|at| at <= deleted_before) {
                let members = tracked.plan_state.last().into_iter().flat_map(|decision| &decision.members);
                let members: Vec<&str> = members.map(|decided| &*decided.member).collect();
                let awaited = if members.is_empty() { "the host".into() } else { members.join(" and ") };
                garbage.stuck.insert(format!("{} {key} (waits for {awaited})", self.federated_kind));
            }
        }

        kept_strays.retain(|key| {
            let Some(copy) = self.copy_key(key).filter(|_| !objects.contains_key(key)) else { return false };
            let holders = handles.iter().filter(|(_, handle)| handle.type_sync().is_some_and(|it| it.has_copy(&copy)));
            let before = garbage.strays.len();
            garbage.strays.extend(holders.map(|(name, _)| format!("{} {copy} in {name}", self.target.kind)));
            garbage.strays.len() > before
        });
        garbage
    }

    /// Asks the host whether a stray's object exists. If not, its copies are disowned. They are never deleted.
    pub async fn check_stray(&self, key: &Key) -> Result<(), ApiError> {
        let found = self.host.find_meta(&self.federated, key).await;
        let mut state = self.state.lock();
        if found.is_err() {
            state.strays.insert(key.clone());
        }
        if let (None, None, Some(copy)) = (found?, state.objects.get(key), self.copy_key(key)) {
            state.kept_strays.insert(key.clone());
            let type_syncs =
                state.handles.values().filter_map(|handle| Some((&handle.registered.cluster, handle.type_sync()?)));
            for (member, type_sync) in type_syncs.filter(|(_, type_sync)| type_sync.has_copy(&copy)) {
                tracing::warn!(cluster = &*member.name, %copy, "a copy has no federated object, and is kept");
                type_sync.set_desired(&copy, (!member.paused).then(|| Desired::Disown.into()), Priority::Low);
            }
        }
        Ok(())
    }
}
