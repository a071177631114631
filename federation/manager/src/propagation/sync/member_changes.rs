//! Which members have changed since a decision was made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_runtime::Key;

use crate::shared::{
    fleet::Connectivity,
    members::{FleetSnapshot, MemberHandles},
};

/// Numbers the states of the fleet that one sync controller has seen.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct FleetVersion(u64);

#[derive(Default)]
pub struct MemberChanges {
    latest: FleetVersion,
    /// The last version in which a member joined or left, or its KubeFedCluster said something new.
    redeclared: FleetVersion,
    /// The last version in which each member changed in any way.
    by_member: BTreeMap<Arc<str>, FleetVersion>,
}

/// How one state of the fleet differs from the one before.
#[derive(Default)]
pub struct FleetChange {
    /// Something other than connectivity has changed, which may concern any object.
    pub is_redeclared: bool,
    /// The members that have gone, also where another now has the name.
    pub left: BTreeSet<Arc<str>>,
    /// The members with a new connection, which have no desired states yet.
    pub connected: Vec<Arc<str>>,
    /// The members that are out of reach, newly or for a new reason.
    pub disconnected: Vec<Arc<str>>,
}

impl MemberChanges {
    /// Compares the next state of the fleet with the `handles` of the last one.
    pub fn record(&mut self, handles: &MemberHandles, members: &FleetSnapshot) -> FleetChange {
        self.latest.0 += 1;
        let mut change = FleetChange::default();
        for (name, handle) in handles {
            if members.get(&Key::new(None, name)).is_none_or(|now| now.uid != handle.registered.uid) {
                self.by_member.remove(name);
                change.left.insert(name.clone());
                change.is_redeclared = true;
            }
        }
        for now in members.values() {
            let name = &now.cluster.name;
            let before = handles.get(name).map(|handle| &handle.registered);
            if before == Some(now) {
                continue;
            }
            self.by_member.insert(name.clone(), self.latest);
            match now.connectivity {
                _ if before.is_none_or(|before| !before.is_declared_like(now)) => change.is_redeclared = true,
                Connectivity::Up { .. } => change.connected.push(name.clone()),
                Connectivity::Down(_) | Connectivity::Probing => change.disconnected.push(name.clone()),
            }
        }
        if change.is_redeclared {
            self.redeclared = self.latest;
        }
        change
    }

    pub fn version(&self) -> FleetVersion {
        self.latest
    }

    pub fn has_changed(&self, member: &str, since: FleetVersion) -> bool {
        self.by_member.get(member).is_none_or(|changed| *changed > since)
    }

    pub fn is_redeclared(&self, since: FleetVersion) -> bool {
        self.redeclared > since
    }
}
