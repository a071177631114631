//! Wakes the objects whose holds have been answered.

use std::collections::HashSet;

use federation_runtime::Priority;

use super::{Controller, State};

impl Controller {
    pub(super) async fn follow_approvals(&self) {
        let mut published = self.guard.approvals.clone();
        published.mark_changed();
        while published.changed().await.is_ok() {
            let current = published.borrow_and_update().clone();
            let mut state = self.state.lock();
            let State { objects, approvals, inputs, .. } = &mut *state;
            let before = std::mem::replace(approvals, current);
            let answered: HashSet<&str> = before.differences(approvals).collect();
            for (key, tracked) in objects.iter_mut().filter(|(_, it)| answered.contains(&*it.object.declared.uid)) {
                (tracked.decided, tracked.failures) = (false, 0);
                self.replan(inputs, key, Priority::High);
            }
        }
    }
}
