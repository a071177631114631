//! Compares the clusters with the model.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use federation_testkit::{config_map, federated, object};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    client::Failure,
    model::{Intent, KINDS, Kind, MEMBERS, Model, revision_of},
    stage::Stage,
};
use crate::fixtures::{is_propagated, name, poll};

const PAUSE: Duration = Duration::from_secs(2);
/// Every member has a ConfigMap of its own by this name, and the host a federated one that is placed nowhere.
const BYSTANDER: &str = "bystander";
const MADE_BY_KUBERNETES: &str = "kube-root-ca.crt";

pub struct Auditor<'a> {
    stage: &'a Stage,
    model: &'a RefCell<Model>,
    /// For each member, the paths of what nothing should write to, with the versions that they began with.
    untouched: Vec<(usize, String, Value)>,
}

/// One look at the whole fleet.
#[derive(Default)]
struct Survey {
    faults: Vec<String>,
    /// The resource version of everything seen.
    versions: Vec<Value>,
}

impl<'a> Auditor<'a> {
    pub async fn start(stage: &'a Stage, model: &'a RefCell<Model>) -> Self {
        let Stage { f, namespace, .. } = stage;
        let (bystander, mut untouched) = (config_map(namespace, BYSTANDER, json!({"value": "local"})), Vec::new());
        for (index, member) in f.members().into_iter().enumerate() {
            member.create(&bystander).await;
            for target in [&bystander, &object("v1", "Namespace", "", namespace)] {
                let version = member.get(target).await.unwrap()["metadata"]["resourceVersion"].take();
                untouched.push((index, member.path(target).await, version));
            }
        }
        f.host.create(&federated(&bystander, &[])).await;
        Self { stage, model, untouched }
    }

    /// Fails as soon as a copy that should last is lost, replaced or rolled back.
    pub async fn watch_until(&self, calm: &CancellationToken) {
        let watch = async |member| loop {
            for kind in KINDS {
                let _ = self.copies(member, kind).await;
            }
            sleep(PAUSE).await;
        };
        calm.run_until_cancelled(join_all((0..MEMBERS.len()).map(watch))).await;
    }

    /// Waits until the fleet holds what was declared and no more, and has stopped changing. Returns how long it took.
    pub async fn wait_until_exact(&self) -> Duration {
        let (start, mut earlier) = (Instant::now(), Vec::new());
        let faults = async || {
            self.stage.assert_running();
            match self.survey().await {
                Ok(Survey { mut faults, versions }) => {
                    if std::mem::replace(&mut earlier, versions) != earlier && faults.is_empty() {
                        faults.push("the objects keep changing".into());
                    }
                    faults
                }
                Err(failure) => vec![failure.cause],
            }
        };
        poll(PAUSE, "the fleet is exact and at rest", faults, Vec::is_empty).await;
        let took = start.elapsed();
        self.model.borrow_mut().settle();
        poll(PAUSE, "every UID is noted", async || self.survey().await.map(drop), Result::is_ok).await.unwrap();
        took
    }

    async fn survey(&self) -> Result<Survey, Failure> {
        let (intent, mut survey) = (self.model.borrow().intent.clone(), Survey::default());
        for (member, path, version) in &self.untouched {
            let now = match self.stage.members[*member].get(path).await {
                Err(Failure { code: Some(404), .. }) => Value::Null,
                found => found?,
            };
            assert!(now["metadata"]["resourceVersion"] == *version, "{path} in {} is now {now}", MEMBERS[*member]);
        }
        for kind in KINDS {
            let objects = self.stage.host.list(&kind.federated_objects(&self.stage.namespace)).await?;
            survey.compare(
                "the host",
                &objects,
                &intent,
                kind,
                |_| true,
                |object, revision| revision_of(&object["spec"]["template"]) == revision && is_propagated(object),
            );
            for (index, member) in MEMBERS.into_iter().enumerate() {
                let copies = self.copies(index, kind).await?;
                survey.compare(
                    member,
                    &copies,
                    &intent,
                    kind,
                    |name| intent.wants(name, member),
                    |copy, revision| {
                        revision_of(copy) == revision && copy.pointer(kind.content) == Some(&kind.content_at(revision))
                    },
                );
            }
        }
        Ok(survey)
    }

    async fn copies(&self, member: usize, kind: Kind) -> Result<Vec<Value>, Failure> {
        let copies = self.stage.members[member].list(&kind.copies(&self.stage.namespace)).await?;
        self.model.borrow_mut().observe(MEMBERS[member], kind, &copies).unwrap_or_else(|fault| panic!("{fault}"));
        Ok(copies)
    }
}

impl Survey {
    fn compare(
        &mut self,
        place: &str,
        found: &[Value],
        intent: &Intent,
        kind: Kind,
        belongs: impl Fn(&str) -> bool,
        is_current: impl Fn(&Value, u64) -> bool,
    ) {
        self.versions.extend(found.iter().map(|object| object["metadata"]["resourceVersion"].clone()));
        for declared in intent.objects.values().filter(|it| it.kind == kind && belongs(&it.name)) {
            match found.iter().find(|object| name(object) == declared.name) {
                None => self.faults.push(format!("{place} lacks {}", declared.name)),
                Some(object) if is_current(object, declared.revision) => {}
                Some(object) => {
                    self.faults.push(format!("{place} is behind revision {}: {}", declared.revision, brief(object)));
                }
            }
        }
        for object in found.iter().filter(|object| ![BYSTANDER, MADE_BY_KUBERNETES].contains(&name(object))) {
            if !intent.objects.contains_key(name(object)) || !belongs(name(object)) {
                self.faults.push(format!("{place} has leaked {}", brief(object)));
            }
        }
    }
}

fn brief(object: &Value) -> String {
    let mut object = object.clone();
    object["metadata"].as_object_mut().unwrap().remove("managedFields");
    object.to_string().replace('"', "")
}
