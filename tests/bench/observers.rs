//! A watch on each cluster, which notes when each revision shows there.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use federation_testkit::{Federation, Watch, is_ready};
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use crate::workload::{Revision, Workload};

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
        let statuses = federation.host.watch(&workload.federated_objects()).await;
        watches.spawn(follow(statuses, Place::Status, sender.clone()));
        for (member, place) in federation.members().into_iter().zip(MEMBERS) {
            watches.spawn(follow(member.watch(&workload.copies()).await, place, sender.clone()));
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

async fn follow(mut watch: Watch, place: Place, sender: mpsc::UnboundedSender<News>) {
    while let Some(event) = watch.next_without_limit().await {
        let (at, object) = (Instant::now(), &event["object"]);
        let Some(name) = object["metadata"]["name"].as_str() else { break };
        let revision = revision_shown(place, object).filter(|_| event["type"] != "DELETED");
        let _ = sender.send(Ok(((place, name.to_owned()), Sighting { revision, at })));
    }
    let _ = sender.send(Err(place));
}

fn revision_shown(place: Place, object: &Value) -> Option<Revision> {
    match place {
        Place::Member(_) => Revision::in_data(&object["data"]),
        Place::Status => Revision::in_data(&object["spec"]["template"]["data"])
            .filter(|_| is_ready(object) && object["status"]["placedClusters"] == MEMBERS.len()),
    }
}
