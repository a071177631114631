//! Lists the copies that members have, whatever the host has on record.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_deliver::{Answer, Query};
use federation_runtime::{ApiError, Key};
use futures::future::{join_all, try_join_all};

use super::{
    connection::{MemberConnection, MemberConnections, Unreachable, sync_spec},
    installation::Installation,
    types::enabled::EnabledType,
};

/// Which of our copies to list.
#[derive(Clone, Copy)]
pub enum CopyFilter {
    All,
    /// Only the copies in which an earlier release may have left stale fields.
    Unchecked,
}

/// The copies of one type in one member, each by the key of its federated object. `None` if the type is not served.
pub type CopyKeys = Option<BTreeSet<Key>>;

/// The copies of some types in every member.
pub struct FleetCopies {
    /// By the name of the member, and then by that of the type.
    members: BTreeMap<String, Result<BTreeMap<String, CopyKeys>, Unreachable>>,
}

/// One member's answer for one type.
pub struct TypeCopies<'a> {
    pub member: &'a str,
    pub type_name: &'a str,
    pub keys: &'a CopyKeys,
}

impl FleetCopies {
    /// Asks all members at once. A member that fails for one type counts as unreachable for all.
    pub async fn read(
        installation: &Installation,
        connections: &MemberConnections,
        types: &[Arc<EnabledType>],
        namespace: Option<&str>,
        filter: CopyFilter,
    ) -> Self {
        let of_type = async |connection: &MemberConnection, type_: &EnabledType| match list(
            installation,
            connection,
            type_,
            namespace,
            filter,
        )
        .await
        {
            Ok(keys) => Ok((type_.name.clone(), keys)),
            Err(error) => Err(Unreachable(format!("cannot list {}: {error}", type_.name))),
        };
        let of_member = async |(name, connection): (&String, &Result<MemberConnection, Unreachable>)| {
            let by_type = match connection {
                Ok(connection) => try_join_all(types.iter().map(|type_| of_type(connection, type_))).await,
                Err(cause) => Err(cause.clone()),
            };
            (name.clone(), by_type.map(BTreeMap::from_iter))
        };
        Self { members: join_all(connections.iter().map(of_member)).await.into_iter().collect() }
    }

    /// The copies of a type in a member. The set is empty if they are unknown.
    pub fn keys(&self, member: &str, type_: &EnabledType) -> &BTreeSet<Key> {
        static NONE: BTreeSet<Key> = BTreeSet::new();
        self.members.get(member).and_then(|types| types.as_ref().ok()?.get(&type_.name)?.as_ref()).unwrap_or(&NONE)
    }

    /// What the members that could be queried have answered.
    pub fn answers(&self) -> impl Iterator<Item = TypeCopies<'_>> {
        self.members.iter().flat_map(|(member, types)| {
            types.iter().flatten().map(move |(type_name, keys)| TypeCopies { member, type_name, keys })
        })
    }

    pub fn has_answers(&self) -> bool {
        self.members.values().any(Result::is_ok)
    }

    /// The members that could not be queried, by name.
    pub fn unreachable(&self) -> BTreeMap<&str, &Unreachable> {
        self.members.iter().filter_map(|(member, types)| Some((&**member, types.as_ref().err()?))).collect()
    }
}

/// Lists one member's copies of one type.
pub async fn list(
    installation: &Installation,
    connection: &MemberConnection,
    type_: &EnabledType,
    namespace: Option<&str>,
    filter: CopyFilter,
) -> Result<CopyKeys, ApiError> {
    let mut spec = sync_spec(installation, type_);
    spec.namespace = namespace.map(String::from).or(spec.namespace);
    let query = match filter {
        CopyFilter::All => Query::Copies(spec.into()),
        CopyFilter::Unchecked => Query::UncheckedCopies(spec.into()),
    };
    let Answer::Object(copies) = connection.query(query).await? else { return Ok(None) };
    let federated_key = |copy: &str| match copy.split_once('/') {
        Some((namespace, name)) => type_.federated_key(Some(namespace), name),
        None => type_.federated_key(None, copy),
    };
    Ok(Some(copies.as_array().into_iter().flatten().filter_map(|key| key.as_str()).map(federated_key).collect()))
}
