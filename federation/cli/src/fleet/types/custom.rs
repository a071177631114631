//! A custom type as one word of a command line, for a host that does not have its CRD.

use federation_crds::core::{ApiResource, Scope};

use super::built_in;
use crate::args::names::{dns_label, dotted_group};

pub const FORM: &str = "PLURAL.GROUP/VERSION/KIND/SCOPE";

pub fn format(type_: &ApiResource) -> String {
    format!("{}/{}/{}/{}", type_.qualified_name(), type_.version, type_.kind, type_.scope)
}

pub fn parse(text: &str) -> Result<ApiResource, &'static str> {
    const REMEDY: &str = "write it like widgets.example.com/v1/Widget/Namespaced, or with Cluster as the scope";
    let [name, version, kind, scope] = text.split('/').collect::<Vec<_>>()[..] else { return Err(REMEDY) };
    let (plural, group) = name.split_once('.').ok_or(REMEDY)?;
    let scope = [Scope::Namespaced, Scope::Cluster].into_iter().find(|it| it.to_string() == scope).ok_or(REMEDY)?;
    if kind.is_empty() || built_in::check_kind(group, kind).is_err() {
        return Err(REMEDY);
    }
    let mut type_ = ApiResource::new(&dotted_group(group)?, &dns_label(version)?, kind, scope);
    type_.plural_name = dns_label(plural)?;
    Ok(type_)
}
