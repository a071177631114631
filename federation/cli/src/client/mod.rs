//! Calls to one cluster. Each has a deadline, and each failure says what to do about it.

pub mod discovery;
mod error;
pub mod object;
pub mod report;

use std::time::Duration;

use anyhow::{Result, anyhow};
use federation_crds::marks::FIELD_MANAGER;
use federation_runtime::{Api, ApiError, REQUEST_DEADLINE, client::Dialer, config::kubeconfig::Context};
use k8s_openapi::{api::authorization::v1::SelfSubjectAccessReview, jiff::fmt::rfc2822::DateTimeParser};
use kube::{
    api::{DeleteParams, GetParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
    core::{ApiResource, DynamicObject, ListMeta, Request, Resource},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::error::{explain, if_allowed, is_missing, is_passing, refusal_code};
use self::{
    object::ObjectRef,
    report::{Action, Report},
};
use crate::terminal::output::inert;

/// Short, so that a wrong address is reported while the user is still looking.
const CONTACT_DEADLINE: Duration = Duration::from_secs(8);
/// Long, since a credential plugin may be waiting for a login in a browser.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(120);
const BUSY_PAUSE: Duration = Duration::from_millis(500);
const PAGE_SIZE: u32 = 500;
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// A cluster that has answered. Writes go into the report, and in a dry run nowhere else.
pub struct Cluster<'r> {
    pub context: Context,
    pub report: &'r Report,
    client: kube::Client,
    api: Api,
}

/// What came of a deletion with preconditions.
#[derive(PartialEq)]
pub enum Deletion {
    Done,
    /// The object has changed since it was read, and is still there.
    Changed,
}

/// An object of any kind, less all but its metadata.
#[derive(Deserialize)]
pub struct Head {
    pub metadata: ObjectMeta,
}

impl Head {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }
}

impl<'r> Cluster<'r> {
    pub async fn connect(context: Context, report: &'r Report) -> Result<Self> {
        let name = &context.name;
        let dialer = timeout(PLUGIN_DEADLINE, Dialer::load(&context.config))
            .await
            .map_err(|_| {
                anyhow!("the credential plugin of context {name:?} did not finish within {PLUGIN_DEADLINE:?}")
            })?
            .map_err(|error| anyhow!("cannot use context {name:?} of the kubeconfig: {}", inert(&error.to_string())))?;
        let cluster = Self { context, report, client: dialer.client(), api: Api::new(dialer) };
        match cluster.send::<Value>(http::Request::get("/version").body(Vec::new())?, CONTACT_DEADLINE).await {
            // A cluster may hide its version and still allow all that we need.
            Err(error) if error.code() != Some(403) => Err(cluster.explain("reach the API server", &error, false)),
            _ => Ok(cluster),
        }
    }

    pub fn name(&self) -> &str {
        &self.context.name
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// For watches, and for reading objects as bytes.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    /// The cluster, as errors name it.
    pub fn place(&self) -> String {
        format!("context {:?} ({})", self.name(), self.endpoint())
    }

    /// The server's URL, without any login or trailing slash.
    pub fn endpoint(&self) -> String {
        let url = &self.context.config.cluster_url;
        let address = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{address}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }

    /// The Unix time by the API server's clock, if it answers with a `Date` header.
    pub async fn server_time(&self) -> Option<i64> {
        let request = http::Request::get("/version").body(kube::client::Body::empty()).ok()?;
        let response = timeout(CONTACT_DEADLINE, self.client.send(request)).await.ok()?.ok()?;
        Some(DateTimeParser::new().parse_timestamp(response.headers().get(http::header::DATE)?).ok()?.as_second())
    }

    pub async fn get<T: DeserializeOwned>(&self, object: &ObjectRef) -> Result<Option<T>> {
        match self.send(object.requests().get(&object.name, &GetParams::default())?, REQUEST_DEADLINE).await {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(self.explain(&format!("read {object}"), &error, false)),
        }
    }

    /// Lists whole objects, leaving out any that do not decode.
    pub async fn list<K>(&self, namespace: &str, which: &ListParams) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let request = Request::new(K::url_path(&(), Some(namespace))).list(which)?;
        let items: Vec<Value> = self.items(request, &K::plural(&()), namespace).await?;
        Ok(items.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
    }

    pub async fn list_heads(&self, resource: &ApiResource, namespace: &str, which: &ListParams) -> Result<Vec<Head>> {
        let request = Request::new(DynamicObject::url_path(resource, Some(namespace))).list_metadata(which)?;
        self.items(request, &resource.plural, namespace).await
    }

    async fn items<T: DeserializeOwned>(&self, request: HttpRequest, plural: &str, namespace: &str) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        match self.send::<List<T>>(request, REQUEST_DEADLINE).await {
            Ok(list) => Ok(list.items.unwrap_or_default()),
            Err(error) => Err(self.explain(&format!("list {plural} in {namespace}"), &error, false)),
        }
    }

    /// Every object in a namespace or, without one, in the cluster. A type that is not served has none.
    pub async fn list_all<T: Listed>(&self, resource: &ApiResource, namespace: Option<&str>) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: ListMeta,
            items: Option<Vec<T>>,
        }
        let collection = Request::new(DynamicObject::url_path(resource, namespace));
        let (mut all, mut which) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let request = if T::METADATA_ONLY { collection.list_metadata(&which) } else { collection.list(&which) };
            let page: Page<T> = match self.send(request?, REQUEST_DEADLINE).await {
                Ok(page) => page,
                Err(error) if error.is_not_served() => return Ok(Vec::new()),
                Err(error) => return Err(self.explain(&format!("list {}", resource.plural), &error, false)),
            };
            all.extend(page.items.into_iter().flatten());
            which.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if which.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Reads something that is no object, such as a discovery document.
    pub async fn fetch<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T> {
        let request = http::Request::get(path).header(http::header::ACCEPT, accept).body(Vec::new())?;
        self.send(request, REQUEST_DEADLINE).await.map_err(|error| self.explain(&format!("read {path}"), &error, false))
    }

    /// A merge patch in one call, which the report does not list. A dry run does nothing.
    pub async fn amend(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        if !self.report.is_dry_run() {
            let options = PatchParams::apply(FIELD_MANAGER);
            let request = object.requests().patch_metadata(&object.name, &options, &Patch::Merge(fields))?;
            self.write::<Head>("update", object, request).await?;
        }
        Ok(())
    }

    /// Creates an object that must not exist yet. A dry run returns `None`.
    pub async fn create(&self, object: &ObjectRef, fields: Value) -> Result<Option<Head>> {
        let mut created = None;
        if !self.report.is_dry_run() {
            let options = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
            let request = object.requests().create(&options, serde_json::to_vec(&object.manifest(fields))?)?;
            created = Some(self.write("create", object, request).await?);
        }
        self.report.record(self.name(), object, Action::Created);
        Ok(created)
    }

    /// Creates an object, unless there is one: that one stays as it is.
    pub async fn create_if_absent(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        match self.get::<Head>(object).await? {
            Some(_) => self.report.record(self.name(), object, Action::Unchanged),
            None => drop(self.create(object, fields).await?),
        }
        Ok(())
    }

    /// Creates or updates an object by server-side apply.
    pub async fn apply(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        self.patch(object, PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(object.manifest(fields))).await
    }

    /// Sets the given fields of an existing object, whoever owns them. A null removes a field.
    pub async fn merge(&self, object: &ObjectRef, fields: Value) -> Result<()> {
        self.patch(object, PatchParams::apply(FIELD_MANAGER), Patch::Merge(fields)).await
    }

    async fn patch(&self, object: &ObjectRef, mut options: PatchParams, patch: Patch<Value>) -> Result<()> {
        options.dry_run = self.report.is_dry_run();
        let request = object.requests().patch(&object.name, &options, &patch)?;
        let action = match self.get::<Value>(object).await? {
            // The server cannot rehearse this: the object's namespace may be still to come.
            None if options.dry_run => Action::Created,
            None => self.write::<Head>("create", object, request).await.map(|_| Action::Created)?,
            Some(before) => {
                let after = self.write("update", object, request).await?;
                if declared_part(before) == declared_part(after) { Action::Unchanged } else { Action::Configured }
            }
        };
        self.report.record(self.name(), object, action);
        Ok(())
    }

    /// Deletes the object with this UID, if it is still there.
    pub async fn delete(&self, object: &ObjectRef, uid: &str) -> Result<()> {
        let outcome =
            self.delete_if(object, Preconditions { uid: Some(uid.to_owned()), resource_version: None }).await?;
        outcome.map_err(|error| self.explain(&format!("delete {object}"), &error, is_secret(object)))
    }

    /// Deletes the object only in the very state in which it was `read`.
    pub async fn delete_unchanged(&self, object: &ObjectRef, read: &Head) -> Result<Deletion> {
        let same =
            Preconditions { uid: Some(read.uid().into()), resource_version: read.metadata.resource_version.clone() };
        match self.delete_if(object, same).await? {
            Err(error) if error.is_conflict() => Ok(Deletion::Changed),
            Err(error) => Err(self.explain(&format!("delete {object}"), &error, is_secret(object))),
            Ok(()) => Ok(Deletion::Done),
        }
    }

    /// The inner error is the server's. An object that is gone already counts as deleted.
    async fn delete_if(&self, object: &ObjectRef, preconditions: Preconditions) -> Result<Result<(), ApiError>> {
        if !self.report.is_dry_run() {
            let options = DeleteParams::background().preconditions(preconditions);
            match self.send::<Value>(object.requests().delete(&object.name, &options)?, REQUEST_DEADLINE).await {
                Err(error) if !error.is_missing() => return Ok(Err(error)),
                _ => {}
            }
        }
        self.report.record(self.name(), object, Action::Deleted);
        Ok(Ok(()))
    }

    /// Asks a question that is put as a `create`, such as an access review.
    pub async fn review(&self, kind: &ObjectRef, fields: Value) -> Result<Value> {
        let request = kind.requests().create(&PostParams::default(), serde_json::to_vec(&kind.manifest(fields))?)?;
        self.write("create a", kind, request).await
    }

    async fn write<T: DeserializeOwned>(&self, verb: &str, object: &ObjectRef, request: HttpRequest) -> Result<T> {
        let outcome = self.send(request, REQUEST_DEADLINE).await;
        outcome.map_err(|error| self.explain(&format!("{verb} {object}"), &error, is_secret(object)))
    }

    pub async fn send<T: DeserializeOwned>(&self, request: HttpRequest, deadline: Duration) -> Result<T, ApiError> {
        tracing::debug!(context = self.name(), method = %request.method(), path = request.uri().path(), "calling");
        let give_up = Instant::now() + deadline;
        loop {
            let answer = timeout_at(give_up, self.client.request_text(request.clone())).await;
            match answer.or(Err(ApiError::Deadline(deadline)))?.map_err(ApiError::from) {
                // Also the answer for a new CRD, until the server has filled its cache.
                Err(busy) if busy.code() == Some(429) && Instant::now() + BUSY_PAUSE * 2 < give_up => {
                    sleep(BUSY_PAUSE).await;
                }
                Err(error) => {
                    let error = self.api.diagnose(request.uri().path(), error).await;
                    return Err(if request.method().is_safe() {
                        error.redact_read(request.uri().path())
                    } else {
                        error
                    });
                }
                Ok(body) => return Ok(serde_json::from_str(&body)?),
            }
        }
    }

    pub fn explain(&self, attempt: &str, error: &ApiError, sent_secret: bool) -> anyhow::Error {
        explain(&self.place(), attempt, error, sent_secret)
    }
}

/// Admission sees such an object when it is written or deleted, and may quote it.
fn is_secret(object: &ObjectRef) -> bool {
    object.resource.kind.ends_with("Secret")
}

/// What the items of a list are read as.
pub trait Listed: DeserializeOwned {
    const METADATA_ONLY: bool;
}

impl Listed for Head {
    const METADATA_ONLY: bool = true;
}

impl Listed for Value {
    const METADATA_ONLY: bool = false;
}

impl Listed for Box<RawValue> {
    const METADATA_ONLY: bool = false;
}

type HttpRequest = http::Request<Vec<u8>>;

/// Repeats `check` until it gives something. `None` means that `limit` passed first.
pub async fn wait_for<T>(limit: Duration, mut check: impl AsyncFnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let deadline = Instant::now() + limit;
    loop {
        let found = check().await?;
        if found.is_some() || Instant::now() >= deadline {
            return Ok(found);
        }
        sleep(POLL_PERIOD).await;
    }
}

/// An object less what changes without anyone declaring it.
fn declared_part(mut object: Value) -> Value {
    for path in ["/status", "/metadata/managedFields", "/metadata/resourceVersion"] {
        object.pointer_mut(path).map(Value::take);
    }
    object
}

impl Cluster<'_> {
    /// An object with an empty name stands for all of its kind.
    pub async fn may(&self, verb: &str, object: &ObjectRef) -> Result<bool> {
        let ObjectRef { resource, namespace, name } = object;
        let attributes = json!({
            "verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace, "name": name,
        });
        let question = json!({"spec": {"resourceAttributes": attributes}});
        let answer = self.review(&ObjectRef::cluster_scoped::<SelfSubjectAccessReview>(""), question).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
