//! The copies that members hold, whatever the host has on record.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_deliver::{Answer, Query, TypeSyncSpec};
use federation_runtime::{ApiError, Key};
use futures::future::{join_all, try_join_all};

use super::{
    connection::{Way, Ways, channel_spec},
    installation::Installation,
    types::enabled::Type,
};

/// By type: the keys that our copies' federated objects would have, or `None` if it is not served.
pub type Holdings = BTreeMap<String, Option<BTreeSet<Key>>>;
/// By member. The error says why it is unknown.
pub type Stock = BTreeMap<String, Result<Holdings, String>>;

/// Makes the query that lists some copies of a type.
type Listing = fn(Arc<TypeSyncSpec>) -> Query;

/// One member's holdings of one type.
pub async fn list(
    installation: &Installation,
    way: &Way,
    type_: &Type,
    namespace: Option<&str>,
) -> Result<Option<BTreeSet<Key>>, ApiError> {
    list_by(Query::Copies, installation, way, type_, namespace).await
}

async fn list_by(
    query: Listing,
    installation: &Installation,
    way: &Way,
    type_: &Type,
    namespace: Option<&str>,
) -> Result<Option<BTreeSet<Key>>, ApiError> {
    let spec = Arc::unwrap_or_clone(channel_spec(installation, type_, false));
    let namespace = namespace.map(String::from).or(spec.namespace.clone());
    let Answer::Object(copies) = way.ask(query(TypeSyncSpec { namespace, ..spec }.into())).await? else {
        return Ok(None);
    };
    let copies = copies.as_array().into_iter().flatten().filter_map(|copy| copy.as_str());
    Ok(Some(copies.map(|copy| federated_key(type_, copy)).collect()))
}

pub async fn take(installation: &Installation, types: &[Arc<Type>], namespace: Option<&str>, ways: &Ways) -> Stock {
    take_by(Query::Copies, installation, types, namespace, ways).await
}

/// Only the copies in which an earlier release may have left stale fields.
pub async fn take_unchecked(installation: &Installation, ways: &Ways) -> Stock {
    take_by(Query::UncheckedCopies, installation, &installation.types, None, ways).await
}

async fn take_by(
    query: Listing,
    installation: &Installation,
    types: &[Arc<Type>],
    namespace: Option<&str>,
    ways: &Ways,
) -> Stock {
    let of_type = async |way: &Way, type_: &Type| match list_by(query, installation, way, type_, namespace).await {
        Ok(keys) => Ok((type_.name.clone(), keys)),
        Err(error) => Err(format!("cannot list {}: {error}", type_.name)),
    };
    let of_member = async |(name, way): (&String, &Result<Way, String>)| {
        let holdings = match way {
            Ok(way) => try_join_all(types.iter().map(|type_| of_type(way, type_))).await.map(BTreeMap::from_iter),
            Err(cause) => Err(cause.clone()),
        };
        (name.clone(), holdings)
    };
    join_all(ways.iter().map(of_member)).await.into_iter().collect()
}

/// Empty where they are unknown.
pub fn copies<'a>(stock: &'a Stock, member: &str, type_: &Type) -> &'a BTreeSet<Key> {
    static NONE: BTreeSet<Key> = BTreeSet::new();
    stock.get(member).and_then(|holdings| holdings.as_ref().ok()?.get(&type_.name)?.as_ref()).unwrap_or(&NONE)
}

fn federated_key(type_: &Type, copy: &str) -> Key {
    match copy.split_once('/') {
        Some((namespace, name)) => Key::new(Some(namespace), name),
        None => Key::new(type_.is_namespace().then_some(copy), copy),
    }
}
