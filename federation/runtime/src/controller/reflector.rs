//! Keeps a store of all objects of a small resource, such as configuration, current from a watch.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::{
    client::{Api, Key, Meta},
    controller::watch::{Event, Query, follow, log_failure},
};

/// What is known of a resource. An object can be called absent only in `Synced`.
#[derive(PartialEq)]
pub enum Contents<T> {
    /// No list has succeeded yet. The text is the cause, once a list has failed.
    Unknown(Option<String>),
    Synced(BTreeMap<Key, Arc<T>>),
}

impl<T> Contents<T> {
    /// Returns a snapshot of the objects, or why there is none yet.
    pub fn known(&self) -> Result<BTreeMap<Key, Arc<T>>, Option<String>> {
        match self {
            Self::Unknown(cause) => Err(cause.clone()),
            Self::Synced(objects) => Ok(objects.clone()),
        }
    }

    /// Why no list has succeeded yet, if one has failed.
    pub fn trouble(&self) -> Option<String> {
        match self {
            Self::Unknown(cause) => cause.clone(),
            Self::Synced(_) => None,
        }
    }

    pub fn synced(&self) -> Option<&BTreeMap<Key, Arc<T>>> {
        match self {
            Self::Unknown(_) => None,
            Self::Synced(objects) => Some(objects),
        }
    }
}

/// The reading end of a reflector.
pub type Store<T> = watch::Receiver<Contents<T>>;

/// Returns the object in a store of one name, if it is known to exist, and marks the store as seen.
pub fn only<T: Clone>(store: &mut Store<T>) -> Option<T> {
    store.borrow_and_update().synced()?.values().next().map(|found| (**found).clone())
}

/// Waits until two stores have been listed. Meanwhile `report_trouble` learns why either has not, if a list has failed.
pub async fn both_synced<A, B>(mut one: Store<A>, mut other: Store<B>, report_trouble: impl Fn(Option<String>)) {
    loop {
        let trouble = {
            let (one, other) = (one.borrow_and_update(), other.borrow_and_update());
            if one.synced().is_some() && other.synced().is_some() {
                return;
            }
            one.trouble().or(other.trouble())
        };
        report_trouble(trouble);
        tokio::select! {
            biased;
            Ok(()) = one.changed() => {}
            Ok(()) = other.changed() => {}
            else => std::future::pending().await,
        }
    }
}

/// Returns the keys that were added, changed or removed between two snapshots.
pub fn differences<'a, T: PartialEq>(
    before: &'a BTreeMap<Key, Arc<T>>,
    after: &'a BTreeMap<Key, Arc<T>>,
) -> impl Iterator<Item = &'a Key> {
    let changed =
        after.iter().filter(|(key, now)| before.get(key).is_none_or(|old| !Arc::ptr_eq(old, now) && old != *now));
    changed.map(|(key, _)| key).chain(before.keys().filter(|key| !after.contains_key(key)))
}

/// Returns a store, and the future that keeps it current. `project` picks what to store of each object, and readers
/// wake only when that changes.
pub fn reflector<T: PartialEq, Project: Fn(Meta, &[u8]) -> T>(
    api: Api,
    query: Query,
    project: Project,
) -> (Store<T>, impl Future<Output = ()>) {
    let (contents, store) = watch::channel(Contents::Unknown(None));
    (store, reflect_into(contents, api, query, project))
}

/// As [`reflector`], for a resource with many objects. `changed` learns each key that the store has just changed, so
/// that its readers need not compare snapshots.
pub fn reflector_with_changes<T: PartialEq, Project: Fn(Meta, &[u8]) -> T, Changed: Fn(&Key)>(
    api: Api,
    query: Query,
    project: Project,
    changed: Changed,
) -> (Store<T>, impl Future<Output = ()>) {
    let (contents, store) = watch::channel(Contents::Unknown(None));
    (store, reflect(contents, api, query, project, NotServed::IsFailure, changed))
}

/// As [`reflector`], for a type that is optional. The store is empty while the server is proved not to serve it.
pub fn reflector_if_served<T: PartialEq, Project: Fn(Meta, &[u8]) -> T>(
    api: Api,
    query: Query,
    project: Project,
) -> (Store<T>, impl Future<Output = ()>) {
    let (contents, store) = watch::channel(Contents::Unknown(None));
    (store, reflect(contents, api, query, project, NotServed::IsEmpty, |_| {}))
}

/// As [`reflector`], into a store that outlives the future, so that its readers need not restart with it.
pub fn reflect_into<T: PartialEq, Project: Fn(Meta, &[u8]) -> T>(
    contents: watch::Sender<Contents<T>>,
    api: Api,
    query: Query,
    project: Project,
) -> impl Future<Output = ()> {
    reflect(contents, api, query, project, NotServed::IsFailure, |_| {})
}

/// What it means for a store that the server does not serve its type.
#[derive(PartialEq)]
enum NotServed {
    IsFailure,
    IsEmpty,
}

async fn reflect<T: PartialEq, Project: Fn(Meta, &[u8]) -> T>(
    contents: watch::Sender<Contents<T>>,
    api: Api,
    query: Query,
    project: Project,
    not_served: NotServed,
    changed: impl Fn(&Key),
) {
    let mut listed = BTreeMap::new();
    let decode = |object: &[u8]| Meta::of(object).ok().map(|meta| (meta.key(), Arc::new(project(meta, object))));
    let replace = |listed: BTreeMap<Key, Arc<T>>| {
        let mut keys = Vec::new();
        contents.send_if_modified(|contents| {
            keys.extend(differences(contents.synced().unwrap_or(&BTreeMap::new()), &listed).cloned());
            let is_news = contents.synced().is_none() || !keys.is_empty();
            *contents = Contents::Synced(listed);
            is_news
        });
        keys.iter().for_each(&changed);
    };
    follow(&api, &query, |event| match event {
        Event::ListStarted => listed.clear(),
        Event::Listed(object) => listed.extend(decode(object)),
        Event::ListDone => replace(std::mem::take(&mut listed)),
        Event::Failed { error, .. } if error.is_not_served() && not_served == NotServed::IsEmpty => {
            replace(BTreeMap::new())
        }
        Event::Changed(object) | Event::Deleted(object) => {
            let Some((key, projected)) = decode(object) else { return };
            let is_news = contents.send_if_modified(|contents| match (contents, &event) {
                (Contents::Synced(all), Event::Deleted(_)) => all.remove(&key).is_some(),
                (Contents::Synced(all), _) => all.insert(key.clone(), projected.clone()) != Some(projected),
                (Contents::Unknown(_), _) => false,
            });
            if is_news {
                changed(&key);
            }
        }
        Event::ListContinues { .. } | Event::Watching => {}
        Event::Failed { error, failures } => {
            let problem = format!("cannot watch {}: {error}", query.resource.qualified_name());
            log_failure(&problem, error, failures);
            contents.send_if_modified(|contents| match contents {
                Contents::Unknown(known) => known.replace(problem.clone()) != Some(problem),
                Contents::Synced(_) => false,
            });
        }
    })
    .await;
}

/// An object whose parts are decoded apart, so that a bad spec can still be reported in its status.
#[derive(Clone, Debug, PartialEq)]
pub struct Object<Spec, Status> {
    pub meta: Meta,
    pub spec: Result<Spec, String>,
    pub status: Option<Status>,
}

impl<Spec: DeserializeOwned, Status: DeserializeOwned> Object<Spec, Status> {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let parts = Parts::of(object);
        let spec = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(parts.spec()));
        Self {
            meta,
            spec: spec.map_err(|error| format!("the spec cannot be decoded: {error}")),
            status: parts.status().and_then(|status| serde_json::from_str(status).ok()),
        }
    }
}

/// The spec and status of an object, still as JSON.
#[derive(Default, Deserialize)]
pub struct Parts<'a> {
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<'a> Parts<'a> {
    pub fn of(object: &'a [u8]) -> Self {
        serde_json::from_slice(object).unwrap_or_default()
    }

    /// Returns the spec, or `null` where there is none. That decodes as no struct, so a lost spec cannot pass for an
    /// empty one.
    pub fn spec(&self) -> &'a str {
        self.spec.map_or("null", RawValue::get)
    }

    pub fn status(&self) -> Option<&'a str> {
        self.status.map(RawValue::get)
    }
}
