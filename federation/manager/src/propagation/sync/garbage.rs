//! What the garbage watcher is told of one type.

use super::{Controller, State};
use crate::shared::garbage::Garbage;

impl Controller {
    pub(super) fn garbage(&self, deleted_before: i64) -> Garbage {
        let mut state = self.state.lock();
        let State { objects, handles, kept_strays, .. } = &mut *state;
        let mut garbage = Garbage::default();

        // More than those that are `blocked`: the host itself may refuse to let a finalizer go.
        for (key, tracked) in objects.iter() {
            let is_terminating = tracked.object.has_finalizer() && tracked.object.declared.tombstone.is_none();
            if is_terminating && tracked.object.deleted_at.is_some_and(|at| at <= deleted_before) {
                let members = tracked.decision.iter().flat_map(|decision| &decision.members);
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
}
