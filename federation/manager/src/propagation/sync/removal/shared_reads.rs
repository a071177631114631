//! The reads that the reviews of one round share: everything that a plan needs, apart from its object.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
};

use federation_plan::{
    Problem, Reason,
    schedule::{NamespacePlacement, NamespaceState},
    source::Deletion,
};
use federation_runtime::{
    ApiError, Key, Meta, Request, Version,
    controller::watch::{Query, list},
};
use futures::future::{Either, join_all};
use tokio::time::Instant;

use super::definition::DefinitionState;
use crate::{
    host::namespaces,
    propagation::{guard::ListedMembers, sync::Controller},
    shared::{
        federated::deletion_of,
        namespaces::{Declaration, NamespaceRole, key_for, namespace_state},
        preferences::Preference,
        rollouts::Policy,
    },
};

/// One list replaces the reads of at least this many objects.
const FEWEST_FOR_LIST: usize = 3;
/// It does not if it would bring more than this many objects for each that is wanted.
const LISTED_PER_WANTED: usize = 16;

/// What the objects of a round need.
#[derive(Default)]
pub struct Wanted {
    pub policies: BTreeSet<Key>,
    pub preferences: BTreeSet<Key>,
    pub definition: bool,
    pub namespaces: BTreeSet<String>,
    pub members: bool,
}

pub struct SharedReads {
    /// No read began before this.
    pub asked: Instant,
    pub policies: Objects<FreshPolicy>,
    pub preferences: Objects<Arc<Preference>>,
    pub preferences_are_going: Reading<bool>,
    pub definition: Reading<DefinitionState>,
    pub declarations: Objects<FreshDeclaration>,
    namespaces: Objects<Meta>,
    /// The CRD of FederatedNamespaces.
    pub namespace_definition: Reading<Option<Meta>>,
    pub members: Reading<Arc<ListedMembers>>,
}

pub struct FreshPolicy {
    pub meta: Meta,
    pub json: Vec<u8>,
}

pub struct FreshDeclaration {
    pub version: Version,
    pub deletion: Deletion,
    declaration: Declaration,
}

/// The result of one read. A read that was not made counts as failed, so that it never passes for an absence.
pub struct Reading<T>(Result<T, Problem>);

/// The objects that were asked for, by key. `None` means that the host confirmed an absence.
pub struct Objects<T>(BTreeMap<Key, Reading<Option<T>>>);

fn not_read() -> Problem {
    unconfirmed_by_host("an input was not read")
}

impl<T> Reading<T> {
    fn of(outcome: Result<T, impl Display>) -> Self {
        Self(outcome.map_err(unconfirmed_by_host))
    }

    fn skipped() -> Self {
        Self(Err(not_read()))
    }

    pub fn get(&self) -> Result<&T, Problem> {
        self.0.as_ref().map_err(Clone::clone)
    }
}

impl<T> Objects<T> {
    fn absent(keys: impl IntoIterator<Item = Key>) -> Self {
        Self(keys.into_iter().map(|key| (key, Reading(Ok(None)))).collect())
    }

    pub fn get(&self, key: &Key) -> Result<Option<&T>, Problem> {
        self.0.get(key).ok_or_else(not_read)?.get().map(Option::as_ref)
    }
}

impl SharedReads {
    pub fn namespace_state(&self, role: NamespaceRole, name: &str) -> Result<NamespaceState, Problem> {
        let declaration = self.declarations.get(&key_for(name))?.map(|it| &it.declaration);
        let namespace = self.namespaces.get(&Key::new(None, name))?;
        Ok(namespace_state(role, declaration, namespace.unwrap_or(&Meta::default())))
    }
}

impl Controller {
    /// Each kind is read only after the one before has been answered. So a CRD or a Namespace whose deletion has taken
    /// an object is seen going, and a Namespace has the marks that its FederatedNamespace has left.
    pub(super) async fn read_shared(&self, wanted: Wanted, asked: Instant) -> SharedReads {
        let (known_policies, known_namespaces) = {
            let state = self.state.lock();
            (state.policies.len(), state.namespaces.len())
        };
        let known_preferences =
            self.scheduler.as_ref().and_then(|it| Some(it.preferences.borrow().synced()?.len())).unwrap_or_default();
        let all = |resource| Query::all(resource, self.host.confined_to());

        let decode = |meta, json: &[u8]| FreshPolicy { meta, json: json.to_vec() };
        let policies = self.read_each(all(Policy::resource()), wanted.policies, known_policies, decode).await;
        let decode = |meta, json: &[u8]| Arc::new(Preference::decode(meta, json));
        let preferences =
            self.read_each(all(Preference::resource()), wanted.preferences, known_preferences, decode).await;
        let preferences_are_going = match preferences.0.values().any(|it| matches!(it.0, Ok(None))) {
            true => Reading::of(self.preferences_are_going().await),
            false => Reading::skipped(),
        };
        let definition =
            if wanted.definition { Reading::of(self.definition_state().await) } else { Reading::skipped() };

        let keys = wanted.namespaces.iter().map(|name| key_for(name)).collect();
        let decode = |meta: Meta, json: &[u8]| FreshDeclaration {
            version: meta.resource_version,
            deletion: deletion_of(&meta),
            declaration: Declaration::decode(meta, json),
        };
        let declarations = match &self.namespace_resource {
            Some(resource) => self.read_each(all(resource.clone()), keys, known_namespaces, decode).await,
            None => Objects::absent(keys),
        };
        let keys = wanted.namespaces.iter().map(|name| Key::new(None, name)).collect();
        let query = Query { metadata_only: true, ..Query::all(namespaces(), None) };
        let namespaces = self.read_each(query, keys, known_namespaces, |meta, _: &[u8]| meta).await;

        let mut shared = SharedReads {
            asked,
            policies,
            preferences,
            preferences_are_going,
            definition,
            declarations,
            namespaces,
            namespace_definition: Reading::skipped(),
            members: Reading::skipped(),
        };
        let is_unfederated = |name: &String| {
            shared.namespace_state(self.role, name).is_ok_and(|it| it.placement == NamespacePlacement::NotFederated)
        };
        if let Some(resource) =
            self.namespace_resource.as_ref().filter(|_| wanted.namespaces.iter().any(is_unfederated))
        {
            shared.namespace_definition = Reading::of(self.definition(resource).await);
        }
        if wanted.members {
            shared.members = Reading::of(self.guard.members(asked).await);
        }
        shared
    }

    /// Reads the objects of `query` that have these keys, one by one or in a list. `known` is about how many a list
    /// would bring.
    async fn read_each<T>(
        &self,
        query: Query,
        keys: BTreeSet<Key>,
        known: usize,
        decode: impl Fn(Meta, &[u8]) -> T,
    ) -> Objects<T> {
        let (query, decode) = (&query, &decode);
        if keys.len() < FEWEST_FOR_LIST || known > keys.len() * LISTED_PER_WANTED {
            let read = |key: Key| async move {
                let found = Reading::of(self.read_one(query, &key, decode).await);
                (key, found)
            };
            return Objects(join_all(keys.into_iter().map(read)).await.into_iter().collect());
        }
        let (mut objects, mut decoded) = (Objects::absent(keys), Ok(()));
        let keep = |json: &[u8]| match <Meta>::of(json) {
            Ok(meta) => {
                if let Some(wanted) = objects.0.get_mut(&meta.key()) {
                    *wanted = Reading(Ok(Some(decode(meta, json))));
                }
            }
            // It may be one of those that are wanted, which would then seem absent.
            Err(error) => decoded = Err(ApiError::from(error)),
        };
        let listed = list(&self.host.api, query, keep).await;
        if let Err(error) = listed.and(decoded) {
            objects.0.values_mut().for_each(|wanted| *wanted = Reading::of(Err(&error)));
        }
        objects
    }

    async fn read_one<T>(
        &self,
        query: &Query,
        key: &Key,
        decode: impl Fn(Meta, &[u8]) -> T,
    ) -> Result<Option<T>, ApiError> {
        let _turn = self.turn_to_read().await;
        let request = Request::get(query.resource.path(key));
        let Some(json) = self.host.api.find(if query.metadata_only { request.metadata() } else { request }).await?
        else {
            return Ok(None);
        };
        Ok(Some(decode(Meta::of(&json)?, &json)))
    }

    /// The right to one read of the host. One read at a time needs no permit, so that hanging writes lock out no review.
    pub(super) async fn turn_to_read(&self) -> impl Send {
        tokio::select! {
            biased;
            spare = self.reviews.spare_read.lock() => Either::Left(spare),
            permit = self.host.api.limiter().acquire() => Either::Right(permit),
        }
    }
}

pub fn unconfirmed(who: &str, cause: impl Display) -> Problem {
    Problem::transient(Reason::DeletionFailed, format!("the copy is kept until {who}: {cause}"))
}

pub fn unconfirmed_by_host<Cause: Display>(cause: Cause) -> Problem {
    unconfirmed("the host confirms its removal", cause)
}
