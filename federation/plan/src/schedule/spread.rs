//! The limits that depend on how many members an object goes to.

use std::collections::BTreeSet;

use super::placement::Selection;
use crate::{
    common::Problem,
    fleet::Cluster,
    limits::VARIANTS,
    render::Overrides,
    source::{Spec, check_members},
};

/// Checks that an object with a spec of this size can go to the members that it is `placed` on, and to any others that
/// it names. Nothing is rendered to find that out.
pub fn check_spread<'a>(
    spec_bytes: usize,
    spec: &Spec,
    selection: &Selection,
    placed: impl Iterator<Item = &'a Cluster> + Clone,
) -> Result<(), Problem> {
    let placed_names: BTreeSet<&str> = placed.clone().map(|member| &*member.name).collect();
    check_members(spec_bytes, spec, &placed_names)?;
    let Some(entries) = spec.overrides.as_deref() else { return Ok(()) };
    let others = selection.names().filter(|name| !placed_names.contains(name));
    let others: Vec<_> = others.map(|name| Cluster { name: name.into(), ..Cluster::default() }).collect();
    let members: Vec<&Cluster> = placed.collect::<Vec<_>>().into_iter().chain(&others).collect();
    let template_bytes = spec.template.as_ref().map_or(0, |template| template.to_string().len());
    VARIANTS.check("the object", Overrides::new(entries).bytes_of_variants(template_bytes, &members))
}
