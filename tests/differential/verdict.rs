//! Waits for the product's answer to one step of a history, and judges it.

use federation_testkit::{PATIENCE, Watch, condition, member_status};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::compare::{Expected, content, differences};
use crate::subject::Subject;
use crate::writers::try_plain_update;

/// What the product has to react to.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The federated object has this new generation. The copy must be right as soon as status says so.
    Generation(i64),
    /// Somebody has written to the copy. Status does not show when that is noticed, so the copy must become right.
    Member,
    /// The same, and the write has taken fields from the product. It answers with a write even if no value differs, and
    /// that write must not be counted against the next step.
    LostFields,
}

impl Cause {
    /// The cause that somebody else's write to the copy is.
    pub fn of_write(before: &Value, after: &Value) -> Self {
        if our_fields(before) == our_fields(after) { Self::Member } else { Self::LostFields }
    }
}

pub enum Outcome {
    /// Status says that the copy is up to date, and it is.
    Delivered(Value),
    /// The API forbids the change, and status says so.
    Refused,
}

#[derive(Debug)]
pub struct Failure {
    pub summary: &'static str,
    pub details: Vec<String>,
}

/// What the federated object's status says about its current generation.
enum Status {
    Propagated,
    Stalled,
    Pending,
}

/// Follows the federated object and its copy.
pub struct Observer<'a> {
    subject: &'a Subject<'a>,
    host_watch: Watch,
    member_watch: Watch,
    federated: Value,
    /// Each version of the copy that the member has stored.
    versions: Vec<Value>,
}

impl<'a> Observer<'a> {
    pub async fn start(subject: &'a Subject<'a>) -> Self {
        let (host, only) = (subject.fleet.host(), format!("?fieldSelector=metadata.name={}", subject.names.object));
        let host_watch = host.watch(&(host.collection_path(&subject.federated()).await + &only)).await;
        let member_watch = subject.member.watch(&(subject.collection() + &only)).await;
        Self { subject, host_watch, member_watch, federated: Value::Null, versions: Vec::new() }
    }

    pub async fn judge(&mut self, cause: Cause, expected: &Expected<'_>) -> Result<Outcome, Failure> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let mut differing = Vec::new();
            match self.status(cause) {
                Status::Propagated => {
                    let copy = self.subject.copy().await.unwrap_or_default();
                    differing =
                        if copy.is_null() { vec!["there is no copy".into()] } else { expected.differences(&copy) };
                    let is_unanswered =
                        cause == Cause::LostFields && Some(our_fields(&copy)) == expected.before.map(our_fields);
                    // Between a patch of `managedFields` and its apply, the product does not own its label.
                    let is_applied = our_fields(&copy)["f:metadata"]["f:labels"]["f:kubefed.io/managed"].is_object();
                    if differing.is_empty() && is_applied && !is_unanswered {
                        self.check_cost(expected.before, &copy).await?;
                        return Ok(Outcome::Delivered(copy));
                    }
                    if matches!(cause, Cause::Generation(_)) {
                        return Err(Failure {
                            summary: "status says synced, but the copy differs",
                            details: differing,
                        });
                    }
                }
                Status::Stalled => return self.check_refusal(expected).await,
                Status::Pending => {}
            }
            if !self.next_event(deadline).await {
                let summary =
                    if differing.is_empty() { "the product gave no answer" } else { "drift was not repaired" };
                differing.push(self.said());
                return Err(Failure { summary, details: differing });
            }
        }
    }

    pub async fn wait_until_paused(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        while self.entry()["status"] != "Paused" {
            assert!(self.next_event(deadline).await, "the object is not paused: {}", self.said());
        }
    }

    fn status(&self, cause: Cause) -> Status {
        let generation = &self.federated["metadata"]["generation"];
        let holds = |name| {
            let condition = condition(&self.federated, name);
            condition["status"] == "True" && condition["observedGeneration"] == *generation
        };
        match cause {
            Cause::Generation(wanted) if *generation != wanted => Status::Pending,
            _ if holds("Propagation") => Status::Propagated,
            // A Job that was deleted for a restore is `Stalled` by its health until the member answers.
            _ if self.entry()["status"] == "Paused" || self.entry()["status"] == "Pending" => Status::Pending,
            _ if holds("Stalled") => Status::Stalled,
            _ => Status::Pending,
        }
    }

    fn entry(&self) -> &Value {
        member_status(&self.federated, self.subject.member.name())
    }

    fn said(&self) -> String {
        format!("status says {:.700}", self.entry().to_string())
    }

    /// Returns false at the deadline.
    async fn next_event(&mut self, deadline: Instant) -> bool {
        let object = |event: Option<Value>| {
            let mut event = event.expect("the watch lasts");
            assert!(event["type"] != "ERROR", "the watch failed: {event}");
            event["object"].take()
        };
        tokio::select! {
            biased;
            event = self.host_watch.next_without_limit() => self.federated = object(event),
            event = self.member_watch.next_without_limit() => self.versions.push(object(event)),
            () = sleep_until(deadline) => return false,
        }
        true
    }

    /// A refusal is right only if a plain update cannot give a first delivery either, and it leaves the copy alone.
    async fn check_refusal(&self, expected: &Expected<'_>) -> Result<Outcome, Failure> {
        let fail = |summary, mut details: Vec<String>| {
            details.push(self.said());
            Err(Failure { summary, details })
        };
        let (Some(before), Some(copy)) = (expected.before, self.subject.copy().await) else {
            return fail("a valid template has no copy", Vec::new());
        };
        if is_allowed(self.subject, expected).await {
            return fail("a change that the API allows was refused", expected.differences(&copy));
        }
        let is_held_adoption = self.entry()["hold"]["causes"][0] == "Adoption";
        let is_explained =
            (self.entry()["status"] == "UpdateFailed" || is_held_adoption) && self.entry()["message"].is_string();
        if !is_explained || condition(&self.federated, "Ready")["status"] != "False" {
            return fail("status does not say that the API forbids the change", Vec::new());
        }
        match differences(&content(before), &content(&copy)) {
            changes if changes.is_empty() => Ok(Outcome::Refused),
            changes => fail("a refused change altered the copy", changes),
        }
    }

    /// The member must have stored nothing between the old content and the new, or Pods would restart twice.
    async fn check_cost(&mut self, before: Option<&Value>, copy: &Value) -> Result<(), Failure> {
        let deadline = Instant::now() + PATIENCE;
        while self.versions.last().is_none_or(|last| version(last) < version(copy)) {
            assert!(self.next_event(deadline).await, "the watch did not bring the copy");
        }
        let before = before.filter(|before| before["metadata"]["uid"] == copy["metadata"]["uid"]);
        let generation = |object: &Value| object["metadata"]["generation"].as_i64().unwrap_or_default();
        let new_generations = generation(copy) - before.map_or(0, generation);
        if new_generations > 1 {
            let details = vec![format!("it got {new_generations}")];
            return Err(Failure { summary: "the copy got more than one new generation", details });
        }
        // A watch shows a few fields that a read hides, so both ends are taken from the watch too.
        let watched = |object| self.versions.iter().find(|it| version(it) == version(object)).map(content);
        let (old, new) = (before.and_then(watched), watched(copy).expect("the watch has brought the copy"));
        let is_between = |stored: &&Value| {
            stored["metadata"]["uid"] == copy["metadata"]["uid"]
                && (before.map_or(0, version) + 1..version(copy)).contains(&version(stored))
        };
        let mut between = self.versions.iter().filter(is_between).map(content);
        match between.find(|stored| Some(stored) != old.as_ref() && *stored != new) {
            Some(stored) => Err(Failure {
                summary: "the member stored other content in between",
                details: differences(&new, &stored),
            }),
            None => Ok(()),
        }
    }
}

/// Whether a plain update turns the copy into a first delivery. The server may also keep an old value without a word.
pub async fn is_allowed(subject: &Subject<'_>, expected: &Expected<'_>) -> bool {
    let mut template = expected.draft.template.clone();
    if let Some(replicas) = expected.kept_replicas() {
        template["spec"]["replicas"] = replicas.clone();
    }
    let updated = try_plain_update(subject, &template, expected.additions).await;
    updated.is_some_and(|updated| expected.differences(&updated).is_empty())
}

/// The fields that the product owns in the copy, or null.
pub fn our_fields(copy: &Value) -> &Value {
    let mut entries = copy["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.find(|entry| entry["manager"] == "federation").map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).expect("the object has a version")
}
