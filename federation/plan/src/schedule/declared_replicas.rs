//! The replicas that a spec gives each member without a ReplicaSchedulingPreference.

use crate::{
    fleet::Cluster,
    json::Value,
    render::Overrides,
    source::{Override, Spec},
};

/// The replicas that a spec by itself gives each member.
pub(crate) struct DeclaredReplicas<'a> {
    entries: &'a [Override],
    overrides: Overrides<'a>,
    path: &'a str,
    in_template: u32,
}

pub(crate) struct Declared {
    pub replicas: u32,
    /// An override with the member's own name has the number, as a mirror does.
    pub is_named: bool,
}

impl<'a> DeclaredReplicas<'a> {
    pub fn new(spec: &'a Spec, path: &'a str) -> Self {
        let entries = spec.overrides.as_deref().unwrap_or_default();
        let in_template = number(spec.template.as_ref().and_then(|template| template.pointer(path))).unwrap_or(1);
        Self { entries, overrides: Overrides::new(entries), path, in_template }
    }

    pub fn of(&self, member: &Cluster) -> Declared {
        let chosen = self.overrides.for_member(member).unwrap_or_default();
        let overridden = chosen.iter().rev().filter_map(|index| self.entries.get(*index)).find_map(|entry| {
            let operation = entry.cluster_overrides.iter().flatten().find(|operation| operation.path == self.path)?;
            Some(Declared { replicas: number(operation.value.as_ref())?, is_named: entry.cluster_name.is_some() })
        });
        overridden.unwrap_or(Declared { replicas: self.in_template, is_named: false })
    }
}

fn number(value: Option<&Value>) -> Option<u32> {
    value?.as_u64().and_then(|number| i32::try_from(number).ok()?.try_into().ok())
}
