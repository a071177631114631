//! Draws one history from its seed, step by step, and has each step judged.

use std::{fmt, panic::AssertUnwindSafe};

use fastrand::Rng;
use federation_plan::{copy::ownership::contains, json::Value as PlanValue};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::change::{Change, child_pointer};
use crate::compare::Expected;
use crate::drafts::{Draft, Drafts};
use crate::fleet::Fleet;
use crate::subject::Subject;
use crate::tally::Tally;
use crate::verdict::{Cause, Failure, Observer, Outcome, is_allowed};
use crate::writers::{self, Creator, Editor};

const PAUSED: &str = "kubefed.io/paused";

const CREATION: &str = "first delivery";
const OVERWRITE: &str = "adoption that changes a value";
const EDIT: &str = "edit";
const ROLLBACK: &str = "rollback";
const ADDITION: &str = "addition by a controller in the member";
const FOREIGN_FIELD: &str = "addition of a field from the schema";
const SCALING: &str = "scaling by an autoscaler in the member";
const RESTORE: &str = "restore of the current copy";
const OLD_RESTORE: &str = "restore of an earlier copy";
const WIPE: &str = "wipe of managedFields";
const REFUSAL: &str = "change that the API forbids";
const REPLACEMENT: &str = "replacement of a copy";

/// What must happen at least once in the quick set.
pub fn required_events() -> impl Iterator<Item = &'static str> {
    let steps = [CREATION, OVERWRITE, EDIT, ROLLBACK, ADDITION, RESTORE, OLD_RESTORE, WIPE, REFUSAL, REPLACEMENT];
    steps
        .into_iter()
        .chain([FOREIGN_FIELD, SCALING])
        .chain(Creator::ALL.map(Creator::event))
        .chain(Editor::ALL.map(Editor::event))
}

pub struct Record {
    pub seed: u64,
    title: String,
    steps: Vec<String>,
    pub tally: Tally,
    pub failure: Option<Failure>,
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let summary = self.failure.as_ref().map_or("passed", |failure| failure.summary);
        writeln!(formatter, "seed {}, {}: {summary}", self.seed, self.title)?;
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(formatter, "  {}. {step}", index + 1)?;
        }
        let mut details = self.failure.iter().flat_map(|failure| &failure.details);
        details.try_for_each(|detail| writeln!(formatter, "  ! {detail}"))
    }
}

pub async fn run(fleet: &Fleet, seed: u64) -> Record {
    let subject = Subject::new(fleet, seed);
    let mode = if subject.member.name() == fleet.push_member().name() { "push" } else { "pull" };
    let title = format!("{} in the {mode} member", subject.kind.name);
    let mut record = Record { seed, title, steps: Vec::new(), tally: Tally::default(), failure: None };

    // The harness fails by panicking, which must not end the other histories.
    let play = async { History::new(&subject, &mut record).await.play().await };
    let outcome = AssertUnwindSafe(play).catch_unwind().await.unwrap_or_else(|panic| {
        let details = panic.downcast_ref::<String>().into_iter().cloned().collect();
        Err(Failure { summary: "the harness failed", details })
    });
    record.failure = outcome.err();

    // A later history needs the node port, and each webhook and CRD that stayed would slow the member down.
    fleet.host().delete(&subject.federated()).await;
    subject.member.delete(&subject.path()).await;
    record
}

/// A state of the member that was judged to be right.
#[derive(Clone)]
struct Delivery {
    draft: Draft,
    copy: Value,
    /// What others had added to the copy.
    additions: Vec<Change>,
}

struct History<'a> {
    subject: &'a Subject<'a>,
    record: &'a mut Record,
    rng: Rng,
    drafts: Drafts<'a>,
    observer: Observer<'a>,
    /// Whether the federated object has `kubefed.io/on-immutable: Recreate`.
    may_recreate: bool,
    /// The template on the host. It is the last delivery's, unless the member has refused it.
    template: Value,
    deliveries: Vec<Delivery>,
}

/// Whether a history can go on after a step.
#[derive(PartialEq)]
enum Next {
    Continue,
    Stop,
}

impl<'a> History<'a> {
    async fn new(subject: &'a Subject<'a>, record: &'a mut Record) -> Self {
        let mut rng = Rng::with_seed(record.seed);
        let (drafts, observer) = (Drafts::new(subject, rng.fork()), Observer::start(subject).await);
        // A Job allows few updates, so most of its histories would otherwise be refusals.
        let may_recreate = rng.u8(..4) < if subject.kind.name == "Job" { 2 } else { 1 };
        Self { subject, record, rng, drafts, observer, may_recreate, template: Value::Null, deliveries: Vec::new() }
    }

    async fn play(mut self) -> Result<(), Failure> {
        let mut next = if self.rng.bool() { self.adopt().await? } else { self.create().await? };
        // The last step is an edit, since only that shows what an earlier step has done to the owners of the fields.
        for remaining in (0..self.rng.usize(2..=5)).rev() {
            if next == Next::Stop {
                break;
            }
            let is_refused = self.template != self.current().draft.template;
            next = match self.rng.u8(..if remaining == 0 || is_refused { 8 } else { 20 }) {
                0..3 if remaining == 0 && !is_refused && !self.may_recreate => self.edit_beside_foreign_field().await?,
                0..6 => self.edit().await?,
                6..8 => self.roll_back().await?,
                8..14 => self.edit_by_hand().await?,
                14..16 => self.add_in_member().await?,
                16..19 => self.restore().await?,
                _ => self.wipe().await?,
            };
        }
        Ok(())
    }

    fn current(&self) -> &Delivery {
        self.deliveries.last().expect("a history begins with a delivery")
    }

    fn note(&mut self, event: &'static str, details: impl fmt::Display) {
        self.record.tally.count(event);
        self.record.steps.push(format!("{event}: {details}"));
    }

    async fn create(&mut self) -> Result<Next, Failure> {
        let draft = self.drafts.first().await;
        self.note(CREATION, &draft.template);
        let cause = self.declare(&draft, json!({})).await;
        self.judge_write(cause, draft, None, Vec::new()).await
    }

    async fn adopt(&mut self) -> Result<Next, Failure> {
        let creator = Creator::ALL[self.rng.usize(..Creator::ALL.len())];
        let draft = self.drafts.first().await;
        if creator == Creator::KubeFed {
            return self.take_over(draft).await;
        }
        let rival = if self.rng.bool() { self.drafts.rival(&draft).await } else { None };
        let theirs = &rival.as_ref().unwrap_or(&draft).template;
        self.note(creator.event(), theirs);
        let found = creator.create(self.subject, theirs).await;

        let mut annotations = json!({});
        if rival.is_some() {
            annotations["kubefed.io/adopt"] = "Overwrite".into();
            self.note(OVERWRITE, &draft.template);
        }
        let cause = self.declare(&draft, annotations).await;
        self.judge_write(cause, draft, Some(found), creator.additions()).await
    }

    /// KubeFed writes while the federated object is paused. Without that object, its copy would be a stray.
    async fn take_over(&mut self, mut draft: Draft) -> Result<Next, Failure> {
        self.declare(&draft, json!({PAUSED: "true"})).await;
        self.observer.wait_until_paused().await;
        self.note(Creator::KubeFed.event(), &draft.template);
        let mut found = Creator::KubeFed.create(self.subject, &draft.template).await;

        let edited = self.drafts.edit(&draft).await;
        if let Some(updated) = writers::update_as_kubefed(self.subject, &edited.template).await {
            self.note("update by KubeFed", listed(&edited.changes));
            (draft, found) = (edited, updated);
        }
        // All that KubeFed wrote was in a template, so the first template that we deliver may drop any of it.
        if self.rng.bool() {
            draft = self.drafts.edit(&draft).await;
            self.note("edit during the takeover", listed(&draft.changes));
        }
        let patch = json!([
            {"op": "replace", "path": "/spec/template", "value": draft.template},
            {"op": "remove", "path": child_pointer("/metadata/annotations", PAUSED)},
        ]);
        let cause = new_generation(&self.subject.fleet.host().patch(&self.subject.federated(), patch).await);
        self.template = draft.template.clone();
        self.judge_write(cause, draft, Some(found), Vec::new()).await
    }

    /// Creates the federated object.
    async fn declare(&mut self, draft: &Draft, mut annotations: Value) -> Cause {
        if self.may_recreate {
            annotations["kubefed.io/on-immutable"] = "Recreate".into();
            self.record.title += ", with on-immutable: Recreate";
        }
        let mut federated = self.subject.federated();
        federated["metadata"]["annotations"] = annotations;
        let placement = json!({"clusters": [{"name": self.subject.member.name()}]});
        federated["spec"] = json!({"template": draft.template, "placement": placement});
        self.template = draft.template.clone();
        new_generation(&self.subject.fleet.host().create(&federated).await)
    }

    async fn edit(&mut self) -> Result<Next, Failure> {
        let from = self.current().draft.clone();
        let draft = self.drafts.edit(&from).await;
        if draft.template == self.template {
            return Ok(Next::Continue);
        }
        self.note(EDIT, listed(&draft.changes));
        self.change_template(draft).await
    }

    async fn roll_back(&mut self) -> Result<Next, Failure> {
        let earlier: Vec<_> = self.deliveries.iter().filter(|it| it.draft.template != self.template).collect();
        let Some(draft) = self.rng.choice(earlier).map(|delivery| delivery.draft.clone()) else {
            return self.edit().await;
        };
        self.note(ROLLBACK, &draft.template);
        self.change_template(draft).await
    }

    async fn change_template(&mut self, draft: Draft) -> Result<Next, Failure> {
        let Delivery { copy: before, additions, .. } = self.current().clone();
        let expected = Expected { draft: &draft, additions: &additions, before: Some(&before) };
        let may_replace = self.may_recreate && !is_allowed(self.subject, &expected).await;

        let cause = self.set_template(&draft).await;
        match self.observer.judge(cause, &expected).await? {
            Outcome::Refused => self.note(REFUSAL, "the next step starts from the template before"),
            Outcome::Delivered(copy) if is_same_object(&copy, &before) => {
                self.delivered(Delivery { draft, copy, additions });
            }
            Outcome::Delivered(copy) if may_replace => {
                self.note(REPLACEMENT, "the API forbids an update");
                self.delivered(Delivery { draft, copy, additions: Vec::new() });
            }
            Outcome::Delivered(_) => {
                return Err(Failure {
                    summary: "the copy was replaced needlessly or without permission",
                    details: Vec::new(),
                });
            }
        }
        Ok(Next::Continue)
    }

    async fn set_template(&mut self, draft: &Draft) -> Cause {
        self.template = draft.template.clone();
        let patch = json!([{"op": "replace", "path": "/spec/template", "value": draft.template}]);
        new_generation(&self.subject.fleet.host().patch(&self.subject.federated(), patch).await)
    }

    /// The copy must come to equal a first delivery of the edited template with the foreign field. This ends the history,
    /// since a later edit could drop what holds that field.
    async fn edit_beside_foreign_field(&mut self) -> Result<Next, Failure> {
        let Delivery { draft, additions, copy } = self.current().clone();
        let Some(foreign) = self.drafts.foreign_field(&draft).await else { return self.edit().await };
        let Some(before) = writers::add_as_controller(self.subject, &foreign.addition).await else {
            return self.edit().await;
        };
        // The controller's own update may leave a default that its field should have changed, which is not ours to mend.
        let with_field = Expected { draft: &foreign.before_edit, additions: &additions, before: Some(&copy) };
        if with_field.differences(&before).is_empty() && Cause::of_write(&copy, &before) == Cause::Member {
            self.note(FOREIGN_FIELD, &foreign.addition);
            self.note(EDIT, listed(&foreign.edit.changes));
            let cause = self.set_template(&foreign.edit).await;
            self.judge_write(cause, foreign.after_edit, Some(before), additions).await?;
        }
        Ok(Next::Stop)
    }

    async fn edit_by_hand(&mut self) -> Result<Next, Failure> {
        let Delivery { draft, additions, copy } = self.current().clone();
        let Some(rival) = self.drafts.rival(&draft).await else { return Ok(Next::Continue) };
        let mut editors = Editor::ALL;
        self.rng.shuffle(&mut editors);
        for editor in editors {
            if let Some(edited) = editor.edit(self.subject, &rival, &additions).await {
                self.note(editor.event(), listed(&rival.changes));
                let cause = Cause::of_write(&copy, &edited);
                // The server has put back what was removed, with a further default. Nothing tells that from an addition.
                if cause == Cause::Member
                    && edited["spec"] != copy["spec"]
                    && contains(&PlanValue::of(&edited["spec"]).unwrap(), &PlanValue::of(&copy["spec"]).unwrap())
                {
                    return Ok(Next::Stop);
                }
                return self.judge_write(cause, draft, Some(edited), additions).await;
            }
        }
        Ok(Next::Continue)
    }

    async fn add_in_member(&mut self) -> Result<Next, Failure> {
        let Delivery { draft, mut additions, copy } = self.current().clone();
        if copy["spec"]["replicas"].is_number() && draft.template["spec"]["replicas"].is_null() && self.rng.bool() {
            let replicas = self.rng.u32(3..10);
            self.note(SCALING, replicas);
            let scaled = writers::scale(self.subject, replicas).await;
            return self.judge_write(Cause::Member, draft, Some(scaled), additions).await;
        }
        let own_map = self.subject.kind.shared_map.filter(|_| self.rng.u8(..3) > 0);
        let map = own_map.unwrap_or(if self.rng.bool() { "/metadata/labels" } else { "/metadata/annotations" });
        let addition = writers::addition(map);
        let Some(edited) = writers::add_as_controller(self.subject, &addition).await else { return Ok(Next::Continue) };
        self.note(ADDITION, &addition);
        additions.push(addition);
        self.judge_write(Cause::of_write(&copy, &edited), draft, Some(edited), additions).await
    }

    async fn restore(&mut self) -> Result<Next, Failure> {
        let backup = self.deliveries[self.rng.usize(..self.deliveries.len())].clone();
        let event = if backup.draft.template == self.template { RESTORE } else { OLD_RESTORE };
        self.note(event, &backup.draft.template);

        let (host, federated) = (self.subject.fleet.host(), self.subject.federated());
        let pause = |value: Option<&str>| json!({"metadata": {"annotations": {PAUSED: value}}});
        host.patch(&federated, pause(Some("true"))).await;
        let restored = writers::restore(self.subject, &backup.copy).await;
        host.patch(&federated, pause(None)).await;
        self.judge_write(Cause::LostFields, self.current().draft.clone(), Some(restored), backup.additions).await
    }

    async fn wipe(&mut self) -> Result<Next, Failure> {
        let Delivery { draft, additions, .. } = self.current().clone();
        self.note(WIPE, "no field has an owner");
        let wiped = writers::wipe_managed_fields(self.subject).await;
        self.judge_write(Cause::LostFields, draft, Some(wiped), additions).await
    }

    /// Judges what the product makes of `before`, which somebody else wrote, or of no object at all.
    async fn judge_write(
        &mut self,
        cause: Cause,
        draft: Draft,
        before: Option<Value>,
        mut additions: Vec<Change>,
    ) -> Result<Next, Failure> {
        let expected = Expected { draft: &draft, additions: &additions, before: before.as_ref() };
        let Outcome::Delivered(copy) = self.observer.judge(cause, &expected).await? else {
            self.note(REFUSAL, "the history ends");
            return Ok(Next::Stop);
        };
        if before.is_some_and(|before| !is_same_object(&copy, &before)) {
            if !self.may_recreate {
                return Err(Failure {
                    summary: "the copy was replaced needlessly or without permission",
                    details: Vec::new(),
                });
            }
            self.note(REPLACEMENT, "it was of an earlier template");
            additions.clear();
        }
        self.delivered(Delivery { draft, copy, additions });
        Ok(Next::Continue)
    }

    fn delivered(&mut self, delivery: Delivery) {
        let before = self.deliveries.last().map(|last| self.drafts.paths(&last.draft.template)).unwrap_or_default();
        self.record.tally.count_paths(&before, self.drafts.paths(&delivery.draft.template));
        self.record.tally.count("comparison with a first delivery");
        self.deliveries.push(delivery);
    }
}

fn new_generation(federated: &Value) -> Cause {
    Cause::Generation(federated["metadata"]["generation"].as_i64().expect("the object has a generation"))
}

fn is_same_object(one: &Value, other: &Value) -> bool {
    one["metadata"]["uid"] == other["metadata"]["uid"]
}

fn listed(changes: &[Change]) -> String {
    changes.iter().map(Change::to_string).collect::<Vec<_>>().join("; ")
}
