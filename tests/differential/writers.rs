//! The requests with which other tools write to a member. Running the tools themselves would take most of the time.

use federation_testkit::{Reply, eventually};
use http::Method;
use serde_json::{Value, json};

use crate::change::{Change, changed, child_pointer, remove, set};
use crate::drafts::Draft;
use crate::subject::{JSON, MANAGED_LABEL, Subject};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// It is valid as a label and as base64.
const ADDED_VALUE: &str = "YWRk";
/// The labels that the server gives to a Job's Pods, unless the Job has `manualSelector`.
const JOB_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

/// What made the object that the federation adopts.
#[derive(Clone, Copy, PartialEq)]
pub enum Creator {
    ClientSideApply,
    ServerSideApply,
    Create,
    Helm,
    KubeFed,
}

impl Creator {
    pub const ALL: [Self; 5] = [Self::ClientSideApply, Self::ServerSideApply, Self::Create, Self::Helm, Self::KubeFed];

    pub fn event(self) -> &'static str {
        match self {
            Self::ClientSideApply => "adoption from kubectl apply",
            Self::ServerSideApply => "adoption from kubectl apply --server-side",
            Self::Create => "adoption from kubectl create",
            Self::Helm => "adoption from Helm 3",
            Self::KubeFed => "adoption from KubeFed",
        }
    }

    /// What it writes beside the template. No template has these fields, so they must stay.
    pub fn additions(self) -> Vec<Change> {
        let add = |pointer: &str, value: &str| Change::Set { pointer: pointer.into(), value: value.into() };
        match self {
            Self::KubeFed => Vec::new(),
            Self::Helm => vec![
                add("/metadata/labels/app.kubernetes.io~1managed-by", "Helm"),
                add("/metadata/annotations/meta.helm.sh~1release-name", "shop"),
                add("/metadata/annotations/meta.helm.sh~1release-namespace", "shop"),
            ],
            _ => vec![add("/metadata/labels/team", "shop")],
        }
    }

    pub async fn create(self, subject: &Subject<'_>, template: &Value) -> Value {
        let mut whole = changed(&subject.object(template), &self.additions());
        let manager = match self {
            Self::ServerSideApply => {
                return subject.member.as_manager("kubectl").apply(&without_generated_selector(whole)).await;
            }
            Self::Create => "kubectl-create",
            Self::Helm => "helm",
            Self::ClientSideApply => {
                whole["metadata"]["annotations"][LAST_APPLIED] = format!("{whole}\n").into();
                "kubectl-client-side-apply"
            }
            Self::KubeFed => {
                whole = as_kubefed_renders(subject, template);
                KUBEFED
            }
        };
        subject.member.as_manager(manager).create(&without_generated_selector(whole)).await
    }
}

const KUBEFED: &str = "controller-manager";

/// KubeFed adds its label, and leaves out the template's annotations.
fn as_kubefed_renders(subject: &Subject, template: &Value) -> Value {
    let mut whole = subject.object(template);
    remove(&mut whole, "/metadata/annotations");
    set(&mut whole, MANAGED_LABEL, json!("true"));
    whole
}

/// KubeFed's plain update. `None` if the member refuses it.
pub async fn update_as_kubefed(subject: &Subject<'_>, template: &Value) -> Option<Value> {
    accepted(put(subject, KUBEFED, "", |live| replacing(live, as_kubefed_renders(subject, template))).await)
}

/// How a person changes the copy.
#[derive(Clone, Copy)]
pub enum Editor {
    /// Changes the stored object, with its defaults.
    Edit,
    /// Sends a whole manifest, so that the server fills in the defaults again.
    Replace,
    /// Sends a whole manifest, and so comes to share every field that it does not change.
    ServerSideApply,
}

impl Editor {
    pub const ALL: [Self; 3] = [Self::Edit, Self::Replace, Self::ServerSideApply];

    pub fn event(self) -> &'static str {
        match self {
            Self::Edit => "hand edit by kubectl edit",
            Self::Replace => "hand edit by kubectl replace",
            Self::ServerSideApply => "hand edit by kubectl apply --server-side",
        }
    }

    /// The edited copy, or `None` if the member refuses the edit.
    pub async fn edit(self, subject: &Subject<'_>, rival: &Draft, additions: &[Change]) -> Option<Value> {
        let whole = changed(&subject.object(&rival.template), additions);
        accepted(match self {
            Self::Edit => {
                put(subject, "kubectl-edit", "", |live| changed(&changed(live, &rival.changes), additions)).await
            }
            Self::Replace => put(subject, "kubectl-replace", "", |live| replacing(live, whole.clone())).await,
            Self::ServerSideApply => subject.member.as_manager("kubectl").try_apply(&whole).await,
        })
    }
}

/// The change with which a controller in the member adds a key of its own to a map.
pub fn addition(map: &str) -> Change {
    Change::Set { pointer: child_pointer(map, "added"), value: ADDED_VALUE.into() }
}

pub async fn add_as_controller(subject: &Subject<'_>, addition: &Change) -> Option<Value> {
    accepted(put(subject, "injector", "", |live| changed(live, std::slice::from_ref(addition))).await)
}

/// Sets the count of replicas as an autoscaler does, and returns the copy.
pub async fn scale(subject: &Subject<'_>, replicas: u32) -> Value {
    let autoscaler = subject.member.as_manager("kube-controller-manager");
    autoscaler.patch_subresource(&subject.path(), "scale", json!({"spec": {"replicas": replicas}})).await;
    subject.copy().await.expect("the copy exists")
}

/// What a plain update with the template would store, or `None` if the member would refuse it.
pub async fn try_plain_update(subject: &Subject<'_>, template: &Value, additions: &[Change]) -> Option<Value> {
    let whole = changed(&subject.object(template), additions);
    accepted(put(subject, "test", "?dryRun=All", |live| replacing(live, whole.clone())).await)
}

/// Deletes the copy, and creates it from `backup` as a backup tool does: with our marks, and without `managedFields`.
pub async fn restore(subject: &Subject<'_>, backup: &Value) -> Value {
    let mut whole = backup.clone();
    let kept = ["name", "namespace", "labels", "annotations"];
    whole["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    remove(&mut whole, "/status");
    if has_generated_selector(&whole) {
        remove(&mut whole, "/spec/selector");
        for label in JOB_LABELS {
            remove(&mut whole, &child_pointer("/spec/template/metadata/labels", label));
        }
    }
    if subject.kind.name == "Service" {
        forget_allocations(&mut whole, subject.names.node_port);
    }
    // The caller has paused the object. Until the pause arrives, the product may be first to create the copy again.
    let replace = async || {
        subject.member.delete(&subject.path()).await;
        // A CRD takes a moment to go.
        let is_going = |copy: &Value| copy["metadata"]["deletionTimestamp"].is_string();
        eventually("the copy is gone", async || subject.copy().await, |copy| !copy.as_ref().is_some_and(is_going))
            .await;
        subject.member.as_manager("velero-server").try_create(&whole).await
    };
    let is_taken = |reply: &Reply| reply.code == 409 || reply.body.to_string().contains("already allocated");
    eventually("the backup is restored", replace, |reply| !is_taken(reply)).await.success()
}

/// Another Service may have been given the same address or port in the meantime.
fn forget_allocations(service: &mut Value, fixed_port: u64) {
    let mut pointers = vec!["/spec/healthCheckNodePort".to_owned()];
    let ports = service["spec"]["ports"].as_array().map_or(0, Vec::len);
    pointers.extend((0..ports).map(|index| format!("/spec/ports/{index}/nodePort")));
    pointers.retain(|pointer| service.pointer(pointer).is_some_and(|port| port != fixed_port));
    if service["spec"]["clusterIP"] != "None" {
        pointers.extend(["/spec/clusterIP".into(), "/spec/clusterIPs".into()]);
    }
    for pointer in pointers {
        remove(service, &pointer);
    }
}

/// Clears `managedFields`, so that no field has an owner.
pub async fn wipe_managed_fields(subject: &Subject<'_>) -> Value {
    subject.member.patch(&subject.path(), json!({"metadata": {"managedFields": [{}]}})).await
}

/// The product leaves out a Job's selector unless it is manual, so a valid draft may have one that a server refuses.
pub fn without_generated_selector(mut object: Value) -> Value {
    if has_generated_selector(&object) {
        remove(&mut object, "/spec/selector");
    }
    object
}

fn has_generated_selector(object: &Value) -> bool {
    object["kind"] == "Job" && object["spec"]["manualSelector"] != true
}

/// `whole` as the body of an update of `live`: with its version, our marks, and the selector that a Job was given.
fn replacing(live: &Value, mut whole: Value) -> Value {
    let mut kept = vec!["/metadata/resourceVersion".to_owned(), MANAGED_LABEL.to_owned()];
    let annotations = live["metadata"]["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    let marks = annotations.filter(|key| key.starts_with("kubefed.io/"));
    kept.extend(marks.map(|key| child_pointer("/metadata/annotations", key)));
    if has_generated_selector(live) && has_generated_selector(&whole) {
        kept.push("/spec/selector".into());
        kept.extend(JOB_LABELS.map(|label| child_pointer("/spec/template/metadata/labels", label)));
    }
    for pointer in kept {
        if let Some(value) = live.pointer(&pointer) {
            set(&mut whole, &pointer, value.clone());
        }
    }
    whole
}

/// Reads the copy and updates it, again after a conflict.
async fn put(subject: &Subject<'_>, manager: &str, query: &str, body: impl Fn(&Value) -> Value) -> Reply {
    let (client, path) = (subject.member.as_manager(manager), format!("{}{query}", subject.path()));
    let update = async || {
        let live = subject.copy().await.expect("the copy exists");
        client.request(Method::PUT, &path, JSON, &body(&live)).await
    };
    eventually("the update meets no conflict", update, |reply| reply.code != 409).await
}

fn accepted(reply: Reply) -> Option<Value> {
    (![400, 403, 422].contains(&reply.code)).then(|| reply.success())
}
