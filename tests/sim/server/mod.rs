//! An API server in memory, with as much of Kubernetes as the manager uses. `conformance` compares it with a real one.

mod call;
mod fields;
pub mod kinds;
mod object;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::json;

pub use self::{
    call::{Call, Refusal, Verb},
    kinds::Kind,
    object::Object,
};

/// By namespace and name.
type Objects = BTreeMap<(String, String), Arc<Object>>;

pub struct Server {
    /// Keeps its UIDs apart from those of other servers.
    number: usize,
    objects: BTreeMap<&'static str, Objects>,
    /// Every change. The one that made version `n` is at `n - 1`.
    pub history: Vec<Change>,
    /// No watch or page can go on from before this version.
    compacted: usize,
    /// A server may send fewer items than were asked for.
    pub longest_page: usize,
    /// In the last restore, the old API server ended its watches in good order.
    pub has_drained: bool,
    /// The version at which the installation was complete. No snapshot is older.
    pub installed_at: usize,
    /// How often it has been restored. A connection does not outlast that.
    pub restores: usize,
}

#[derive(Clone)]
pub struct Change {
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

/// A status code and a body.
pub type Reply = (u16, String);

impl Change {
    /// The object as it is now or, if it is gone, as it was.
    pub fn object(&self) -> &Arc<Object> {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has a side")
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        (refusal.code, refusal.status())
    }
}

impl Server {
    pub fn new(number: usize) -> Self {
        let mut server = Self {
            number,
            objects: BTreeMap::new(),
            history: Vec::new(),
            compacted: 0,
            longest_page: usize::MAX,
            has_drained: false,
            installed_at: 0,
            restores: 0,
        };
        // The manager counts on none of its objects having version 1.
        let first = Call::new(Verb::Create, &kinds::NAMESPACE, "", "kube-system");
        server.write(first, Timestamp::UNIX_EPOCH).expect("an empty server takes a Namespace");
        server
    }

    pub fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        let namespace = if kind.namespaced { namespace } else { "" };
        self.objects.get(kind.plural)?.get(&(namespace.into(), name.into()))
    }

    pub fn all(&self, kind: &Kind) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.objects.get(kind.plural).into_iter().flat_map(BTreeMap::values)
    }

    pub fn compact(&mut self) {
        self.compacted = self.history.len();
    }

    /// Undoes every change after this version.
    pub fn restore(&mut self, version: usize) {
        self.undo_after(version);
        self.restores += 1;
        self.compact();
    }

    fn undo_after(&mut self, version: usize) {
        for change in self.history.split_off(version).iter().rev() {
            set(self.objects.entry(change.object().kind.plural).or_default(), change.object(), change.before.clone());
        }
    }

    /// Skips versions without changing an object, as `etcdutl snapshot restore --bump-revision` does.
    pub fn raise_version(&mut self, version: usize) {
        let first = self.history[0].after.clone();
        self.history.resize(version, Change { before: first.clone(), after: first });
        self.compact();
    }

    /// Answers anything but a watch.
    pub fn answer(&mut self, call: Call, now: Timestamp) -> Reply {
        let metadata_only = call.metadata_only;
        let outcome = match call.verb {
            Verb::List => return self.list(&call).map_or_else(Reply::from, |list| (200, list)),
            Verb::Get => self.find(&call).map(|found| (200, Some(found))),
            _ if call.dry_run => {
                let (version, outcome) = (self.history.len(), self.write(call, now));
                self.undo_after(version);
                outcome
            }
            _ => self.write(call, now),
        };
        match outcome {
            Ok((code, Some(object))) => (code, object.json(metadata_only).into()),
            Ok((code, None)) => (code, r#"{"kind":"Status","status":"Success"}"#.into()),
            Err(refusal) => refusal.into(),
        }
    }

    /// Answers a path that names no resource.
    pub fn document(path: &str) -> Reply {
        let body = match (path, path.strip_prefix("/apis/").or(path.strip_prefix("/api/"))) {
            ("/healthz" | "/readyz", _) => "ok".into(),
            ("/version", _) => r#"{"gitVersion":"v1.34.0"}"#.into(),
            ("/apis", _) => {
                let named: BTreeSet<_> = Kind::all().filter_map(|kind| kind.api_version.split_once('/')).collect();
                let group = |(name, version)| {
                    let only = json!({"groupVersion": format!("{name}/{version}"), "version": version});
                    json!({"name": name, "versions": [only]})
                };
                json!({"groups": named.into_iter().map(group).collect::<Vec<_>>()}).to_string()
            }
            (_, Some(api_version)) => {
                let served = Kind::all().filter(|kind| kind.api_version == api_version);
                let served: Vec<_> = served.map(Kind::resource).collect();
                json!({"groupVersion": api_version, "resources": served}).to_string()
            }
            _ => return Refusal::unsupported(path.into()).into(),
        };
        (200, body)
    }

    fn find(&self, call: &Call) -> Result<Arc<Object>, Refusal> {
        self.get(call.kind, &call.namespace, &call.name)
            .cloned()
            .ok_or_else(|| Refusal::not_found(call.kind, &call.name))
    }

    /// All pages of a list show the moment of the first.
    fn list(&self, call: &Call) -> Result<String, Refusal> {
        let (version, sent) = match call.next_page.as_ref().and_then(|token| token.split_once('.')) {
            Some((version, sent)) => (version.parse().unwrap(), sent.parse().unwrap()),
            None => (self.history.len(), 0),
        };
        if !(self.compacted..=self.history.len()).contains(&version) {
            return Err(Refusal::expired());
        }
        let mut objects = self.objects.get(call.kind.plural).cloned().unwrap_or_default();
        for change in self.history[version..].iter().rev() {
            if change.object().kind == call.kind {
                set(&mut objects, change.object(), change.before.clone());
            }
        }
        let mut rest = objects.values().filter(|object| call.selects(object)).skip(sent);
        let page = rest.by_ref().take(call.limit.min(self.longest_page));
        let items: Vec<&str> = page.map(|object| object.json(call.metadata_only)).collect();
        let next = rest.next().map(|_| format!("{version}.{}", sent + items.len())).unwrap_or_default();
        let items = items.join(",");
        Ok(format!(r#"{{"metadata":{{"resourceVersion":"{version}","continue":"{next}"}},"items":[{items}]}}"#))
    }

    /// The lines that a watch is due, or the line that ends it. One that is open already is only too far behind if it
    /// has missed something.
    pub fn events(&self, call: &mut Call, is_open: bool) -> Result<String, String> {
        let line = |kind: &str, object: &str| format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n");
        let mut missed = self.history.get(call.since..self.compacted).into_iter().flatten();
        if missed.any(|change| !is_open || change.object().kind == call.kind) {
            return Err(line("ERROR", &Refusal::expired().status()));
        }
        let mut lines = String::new();
        // A restored server waits in silence for a version that it has yet to reach.
        if call.since > self.history.len() {
            return Ok(lines);
        }
        for (change, version) in self.history[call.since..].iter().zip(call.since + 1..) {
            let [before, after] = [&change.before, &change.after].map(|it| it.as_ref().filter(|it| call.selects(it)));
            lines += &match (before, after) {
                (None, None) => continue,
                (None, Some(added)) => line("ADDED", added.json(call.metadata_only)),
                (Some(_), Some(changed)) => line("MODIFIED", changed.json(call.metadata_only)),
                (Some(last), None) => line("DELETED", last.at_version(version).json(call.metadata_only)),
            };
        }
        call.since = self.history.len();
        Ok(lines)
    }

    fn commit(&mut self, before: Option<Arc<Object>>, after: Option<Arc<Object>>) {
        let change = Change { before, after };
        set(self.objects.entry(change.object().kind.plural).or_default(), change.object(), change.after.clone());
        self.history.push(change);
    }
}

fn set(objects: &mut Objects, named_like: &Object, object: Option<Arc<Object>>) {
    let key = (named_like.namespace.clone(), named_like.name.clone());
    match object {
        Some(object) => objects.insert(key, object),
        None => objects.remove(&key),
    };
}
