//! A watch on each cluster, which notes when each revision shows there.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use federation_testkit::{Cluster, Federation, Watch};
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use crate::workload::{Kind, Revision, Workload};

/// A run is given up when no cluster shows any change for this long.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// Shows a revision once the federated object's status calls it delivered.
    Status,
    Member(usize),
}

pub const MEMBERS: [Place; 3] = [Place::Member(0), Place::Member(1), Place::Member(2)];

struct Sighting {
    revision: Option<Revision>,
    at: Instant,
}

type Subject = (Place, String);
/// A sighting, or the place whose watch has ended.
type News = Result<(Subject, Sighting), Place>;

pub struct Observers {
    news: mpsc::UnboundedReceiver<News>,
    latest: HashMap<Subject, Sighting>,
    watches: JoinSet<()>,
}

impl Observers {
    pub async fn start(federation: &Federation, workload: &Workload) -> Self {
        let (sender, news) = mpsc::unbounded_channel();
        // A task each, so that an event is timed when it arrives and not when it is asked for.
        let mut watches = JoinSet::new();
        let members = federation.members().into_iter().zip(MEMBERS).map(|(site, at)| (site, workload.copies(), at));
        for (site, path, place) in members.chain([(&federation.host, workload.federated_objects(), Place::Status)]) {
            let observer = Observer { cluster: Cluster::clone(site), path, place, kind: workload.kind };
            let first = observer.cluster.watch(&observer.path).await;
            watches.spawn(observer.follow(first, sender.clone()));
        }
        Self { news, latest: HashMap::new(), watches }
    }

    pub fn stop(&mut self) {
        self.watches.abort_all();
    }

    /// Waits until all of `places` show the revision, and returns when the last of them began to.
    pub async fn shown(&mut self, places: &[Place], name: &str, revision: Revision) -> Instant {
        let mut times = Vec::new();
        for &place in places {
            times.push(self.shown_at(&(place, name.to_owned()), revision).await);
        }
        times.into_iter().max().expect("there is a place")
    }

    async fn shown_at(&mut self, wanted: &Subject, revision: Revision) -> Instant {
        loop {
            if let Some(sighting) = self.latest.get(wanted).filter(|sighting| sighting.revision == Some(revision)) {
                return sighting.at;
            }
            let Ok(Some(news)) = timeout(SILENCE, self.news.recv()).await else {
                panic!("{wanted:?} never showed {revision:?}");
            };
            let (subject, sighting) = news.unwrap_or_else(|place| panic!("the watch of {place:?} has ended"));
            if self.latest.get(&subject).is_none_or(|earlier| earlier.revision != sighting.revision) {
                self.latest.insert(subject, sighting);
            }
        }
    }
}

struct Observer {
    cluster: Cluster,
    path: String,
    place: Place,
    kind: Kind,
}

impl Observer {
    /// A server closes a watch that falls behind. What the next one brings is timed late, for whichever side it is.
    async fn follow(self, mut watch: Watch, sender: mpsc::UnboundedSender<News>) {
        let mut version = String::new();
        loop {
            let Some(event) = watch.next_without_limit().await else {
                watch = self.cluster.watch_after(&self.path, &version).await.expect("the server has its cache");
                continue;
            };
            let (at, object) = (Instant::now(), &event["object"]);
            let Some(name) = object["metadata"]["name"].as_str() else { break };
            object["metadata"]["resourceVersion"].as_str().unwrap().clone_into(&mut version);
            let revision = self.revision_shown(object).filter(|_| event["type"] != "DELETED");
            let _ = sender.send(Ok(((self.place, name.to_owned()), Sighting { revision, at })));
        }
        let _ = sender.send(Err(self.place));
    }

    fn revision_shown(&self, object: &Value) -> Option<Revision> {
        match self.place {
            Place::Member(_) => self.kind.revision_in(object),
            Place::Status => {
                self.kind.revision_in(&object["spec"]["template"]).filter(|_| is_placed(object, MEMBERS.len()))
            }
        }
    }
}

/// Whether the status of this generation counts so many members as up to date.
pub fn is_placed(object: &Value, members: usize) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
        && object["status"]["placedClusters"] == members
}
