//! Lists a resource and then follows it.
//!
//! kube's watcher does not fit: its lists have no deadline, one undecodable object fails a whole page and is logged with
//! it, and it keeps retrying a version that a restored server has never seen. Here objects stay bytes, and the handler
//! decodes them one at a time.

mod page;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use self::page::{Page, PageBuffer, Position};
use crate::{
    backoff::Backoff,
    client::{
        Api, ApiError, Key, Meta, REQUEST_DEADLINE, Request, Resource,
        api::{fetch, open, within},
        describe,
        dialer::Pool,
        limiter::SharedBudget,
    },
    task::consume_budget_for,
};

const PAGE_SIZE: usize = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// The fewest events that an API server keeps for a resource.
const RECENT_WRITES: u64 = 100;
const MAX_EVENT_BYTES: usize = 32 << 20;
const LONG_EVENT_BYTES: usize = 64 << 10;
/// A watch that lasted this long was healthy, so what ended it is a first failure.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);
/// How far the server's timer of a watch may differ from ours.
const TIMER_TOLERANCE: Duration = Duration::from_secs(2);
const ROUTINE_FAILURES: u32 = 3;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(10) };

/// Which objects to follow.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    /// Selects only the object of this name.
    pub name: Option<String>,
    pub metadata_only: bool,
}

/// What the handler learns. Objects are JSON.
pub enum Event<'a> {
    /// A full list follows. This can recur at any time.
    ListStarted,
    Listed(&'a [u8]),
    /// The list has a further page. All its pages show the server as it was at this version.
    ListContinues {
        version: &'a str,
    },
    /// Whatever was not listed does not exist. No `Deleted` will come for it.
    ListDone,
    /// Changes are flowing.
    Watching,
    Changed(&'a [u8]),
    /// The object was deleted, or no longer matches the selector.
    Deleted(&'a [u8]),
    /// The watch will try again; `failures` counts those in a row.
    Failed {
        error: &'a ApiError,
        failures: u32,
    },
}

/// Logs a failure of a watch. One that any healthy server gives now and then is no warning, unless it persists.
pub fn log_failure(message: &str, error: &ApiError, failures: u32) {
    // History has been compacted, or the cache of a new type is still filling.
    if matches!(error.code(), Some(410 | 429)) && failures <= ROUTINE_FAILURES {
        tracing::debug!("{message}");
    } else {
        tracing::warn!("{message}");
    }
}

/// Lists and watches the query, and retries after any failure. It never returns.
pub async fn follow(api: &Api, query: &Query, mut handle: impl FnMut(Event<'_>)) {
    for failures in 1.. {
        let error = follow_while_served(api, query, &mut handle).await;
        handle(Event::Failed { error: &error, failures });
        sleep(RETRY.after(failures)).await;
    }
}

/// Follows the query until the server is proved not to serve its type, and returns that error.
pub async fn follow_while_served(api: &Api, query: &Query, mut handle: impl FnMut(Event<'_>)) -> ApiError {
    let mut initial_list = Some(api.options().initial_lists.begin(query.resource.qualified_name()));
    let (mut position, mut resync_at, mut broken) = (None::<String>, None, None);
    let mut failures = 0;
    loop {
        let (client, mut watching_since) = (api.watch_client(), None);
        let outcome = async {
            // The server that answers now may be a restored one, which would wait for our version in silence.
            if let Some(version) = &position
                && !query.has_reached(&client, version).await?
            {
                position = None;
                broken.get_or_insert_with(|| api.options().broken_watches.add());
            }
            let version = match position.take() {
                Some(version) => version,
                None => {
                    let version = query.list(&client, &api.options().budget, &mut handle).await?;
                    (initial_list, broken) = (None, None);
                    resync_at =
                        api.options().limits.resync.map(|period| Instant::now() + period.mul_f64(1.0 + fastrand::f64()));
                    version
                }
            };
            watching_since = Some(Instant::now());
            tokio::select! {
                biased;
                outcome = query.watch(&client, position.insert(version), &mut handle) => outcome,
                () = sleep_until(resync_at.unwrap_or_else(Instant::now)), if resync_at.is_some() => Ok(WatchEnd::OnTime),
            }
        }
        .await;
        failures = if watching_since.is_some_and(|since| since.elapsed() > HEALTHY_AFTER) { 1 } else { failures + 1 };
        let mut pause = RETRY.after(failures);
        match query.diagnosed(api, outcome).await {
            Ok(_) if resync_at.is_some_and(|at| at <= Instant::now()) => {
                (position, failures, pause) = (None, 0, Duration::ZERO)
            }
            Ok(end) => {
                // The server's successor may have been restored, and have used our version for another change since.
                if end == WatchEnd::Early {
                    position = None;
                    broken.get_or_insert_with(|| api.options().broken_watches.add());
                }
                if failures == 1 {
                    pause = Duration::ZERO;
                }
            }
            Err(error) if error.is_not_served() => return error,
            Err(error) => {
                // After a break the server may be a restored one, which would wait for our version in silence.
                if error.code() != Some(429) {
                    position = None;
                    broken.get_or_insert_with(|| api.options().broken_watches.add());
                }
                pause = pause.max(error.retry_after());
                handle(Event::Failed { error: &error, failures });
            }
        }
        sleep(pause).await;
    }
}

/// Passes every object that matches the query now to `handle`.
pub async fn list(api: &Api, query: &Query, mut handle: impl FnMut(&[u8])) -> Result<(), ApiError> {
    let mut listed = |event: Event<'_>| {
        if let Event::Listed(object) = event {
            handle(object);
        }
    };
    // The caller has a deadline, so this list does not share the budget of the lists that begin watches.
    let outcome = query.list_in_pages(PAGE_SIZE, &api.watch_client(), &SharedBudget::default(), &mut listed).await;
    query.diagnosed(api, outcome.map(drop)).await
}

/// Passes to `changed` the keys that the last writes up to a list's `version` have changed, and then each key that
/// changes, until the watch ends.
///
/// The keys are a hint for use beside a long list, and say nothing of an object's state.
pub async fn recent_changes(
    api: &Api,
    query: &Query,
    version: &str,
    mut changed: impl FnMut(Key),
) -> Result<(), ApiError> {
    let (client, query) = (api.watch_client(), Query { metadata_only: true, ..query.clone() });
    let mut now = version.to_owned();
    let mut earlier =
        now.parse::<u64>().map_or(now.clone(), |now| now.saturating_sub(RECENT_WRITES).max(1).to_string());
    let mut handle = |event: Event<'_>| {
        if let Event::Changed(object) = event {
            <Meta>::of(object).iter().map(Meta::key).for_each(&mut changed);
        }
    };
    match query.watch(&client, &mut earlier, &mut handle).await {
        // A server that has only just started has no history.
        Err(error) if error.code() == Some(410) => query.watch(&client, &mut now, &mut handle).await.map(drop),
        outcome => outcome.map(drop),
    }
}

/// How a watch has ended without an error.
#[derive(Clone, Copy, PartialEq)]
enum WatchEnd {
    OnTime,
    /// The watch ended before the timeout that was asked for, as when the server shuts down.
    Early,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Query {
    /// Selects whole objects in one namespace or, without one, everywhere.
    pub fn all(resource: Resource, namespace: Option<&str>) -> Self {
        Self { resource, namespace: namespace.map(Into::into), label_selector: None, name: None, metadata_only: false }
    }

    pub fn one(resource: Resource, key: &Key) -> Self {
        Self { name: Some(key.name().into()), ..Self::all(resource, key.namespace()) }
    }

    async fn diagnosed<T>(&self, api: &Api, outcome: Result<T, ApiError>) -> Result<T, ApiError> {
        let Err(error) = outcome else { return outcome };
        Err(api.diagnose(&self.resource.collection_path(None), error).await)
    }

    fn request(&self) -> Request {
        let mut request = Request::get(self.resource.collection_path(self.namespace.as_deref()));
        if let Some(name) = &self.name {
            request = request.query("fieldSelector", &format!("metadata.name={name}"));
        }
        match &self.label_selector {
            Some(selector) => request.query("labelSelector", selector),
            None => request,
        }
    }

    /// Lists, and begins again with smaller pages if one was still arriving at its deadline. An API server ends the
    /// request then too, so waiting longer would not help.
    async fn list(
        &self,
        client: &Pool,
        budget: &SharedBudget,
        handle: &mut impl FnMut(Event<'_>),
    ) -> Result<String, ApiError> {
        let mut page_size = PAGE_SIZE;
        loop {
            let mut arrived = 0_usize;
            let mut count = |event: Event<'_>| {
                arrived = if matches!(event, Event::Listed(_)) { arrived + 1 } else { 0 };
                handle(event);
            };
            let began = Instant::now();
            let outcome = self.list_in_pages(page_size, client, budget, &mut count).await;
            let is_late = matches!(outcome, Err(ApiError::Deadline(_) | ApiError::Transport(_)))
                && began.elapsed() >= PAGE_DEADLINE;
            if !is_late || arrived == 0 || arrived.div_ceil(2) >= page_size {
                return outcome;
            }
            page_size = arrived.div_ceil(2);
        }
    }

    async fn list_in_pages(
        &self,
        page_size: usize,
        client: &Pool,
        budget: &SharedBudget,
        handle: &mut impl FnMut(Event<'_>),
    ) -> Result<String, ApiError> {
        handle(Event::ListStarted);
        let mut first = self.request().query("limit", &page_size.to_string());
        if self.metadata_only {
            first = first.metadata_list();
        }
        let mut request = first.clone();
        loop {
            let rest = read_page(client, request, budget, handle).await?;
            let _turn = budget.turn_to_decode(rest.bytes().len()).await;
            let page: Page<'_> = serde_json::from_slice(rest.bytes())?;
            let items = page.items.unwrap_or_default();
            items.iter().for_each(|item| handle(Event::Listed(item.get().as_bytes())));
            // This yields while the turn is held, so that the pages which have arrived meanwhile find it taken.
            consume_budget_for(items.len()).await;
            if page.metadata.next_page.is_empty() {
                handle(Event::ListDone);
                return Ok(page.metadata.resource_version);
            }
            handle(Event::ListContinues { version: &page.metadata.resource_version });
            request = first.clone().query("continue", &page.metadata.next_page);
        }
    }

    /// Whether the server's present version is `version` or a later one. Versions that are not numbers cannot tell.
    async fn has_reached(&self, client: &Pool, version: &str) -> Result<bool, ApiError> {
        // With a label selector, the server might read every object to fill the page.
        let request = Self { label_selector: None, ..self.clone() }.request().query("limit", "1").metadata_list();
        let page = fetch(client, request, REQUEST_DEADLINE).await?;
        let present = serde_json::from_slice::<Page<'_>>(&page)?.metadata.resource_version;
        Ok(present.parse::<u64>().ok().zip(version.parse().ok()).is_none_or(|(present, known)| present >= known))
    }

    /// Follows changes after `version`, which it keeps current, until the server ends the stream.
    async fn watch(
        &self,
        client: &Pool,
        version: &mut String,
        handle: &mut impl FnMut(Event<'_>),
    ) -> Result<WatchEnd, ApiError> {
        // The lifetime varies, so that watches which began together do not all reopen together.
        let lifetime = Duration::from_secs(fastrand::u64(300..600));
        let mut request = self
            .request()
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", version)
            .query("timeoutSeconds", &lifetime.as_secs().to_string());
        if self.metadata_only {
            request = request.metadata();
        }
        let asked = Instant::now();
        let body = within(REQUEST_DEADLINE, open(client, request)).await?.into_body();
        handle(Event::Watching);

        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let mut lines = FramedRead::with_capacity(bytes, LinesCodec::new_with_max_length(MAX_EVENT_BYTES), 1024);
        within(lifetime + REQUEST_DEADLINE, async {
            while let Some(line) = lines.next().await {
                let line = line.map_err(|error| ApiError::Transport(describe(&error)))?;
                if line.len() > LONG_EVENT_BYTES {
                    // The buffer would keep its size for as long as the watch lasts.
                    *lines.read_buffer_mut() = lines.read_buffer()[..].into();
                }
                let change: Change<'_> = serde_json::from_str(&line)?;
                let object = change.object.get().as_bytes();
                match change.kind {
                    "ERROR" => {
                        let refusal = ApiError::refused(serde_json::from_slice(object)?);
                        return Err(refusal.redact_read(&self.resource.collection_path(None)));
                    }
                    "ADDED" | "MODIFIED" => handle(Event::Changed(object)),
                    "DELETED" => handle(Event::Deleted(object)),
                    _ => {}
                }
                #[derive(Deserialize)]
                struct Versioned {
                    metadata: Position,
                }
                *version = serde_json::from_slice::<Versioned>(object)?.metadata.resource_version;
                tokio::task::coop::consume_budget().await;
            }
            Ok(if asked.elapsed() + TIMER_TOLERANCE < lifetime { WatchEnd::Early } else { WatchEnd::OnTime })
        })
        .await
    }
}

/// Reads a page to its end, and returns it without the items that had to be handled on the way.
async fn read_page(
    client: &Pool,
    request: Request,
    budget: &SharedBudget,
    handle: &mut impl FnMut(Event<'_>),
) -> Result<PageBuffer, ApiError> {
    let (mut deadline, late) = (Instant::now() + PAGE_DEADLINE, |_| ApiError::Deadline(PAGE_DEADLINE));
    let response = timeout_at(deadline, open(client, request)).await.map_err(late)??;
    let (mut pieces, mut page) = (response.into_body().into_data_stream(), PageBuffer::default());
    while let Some(piece) = timeout_at(deadline, pieces.next()).await.map_err(late)? {
        page.push(&piece.map_err(|error| ApiError::Transport(describe(&std::io::Error::other(error))))?);
        if let Some(batch) = page.take_batch() {
            let paused = Instant::now();
            let _turn = budget.turn_to_decode(batch.len()).await;
            let items: Vec<&RawValue> = serde_json::from_slice(&batch)?;
            items.iter().for_each(|item| handle(Event::Listed(item.get().as_bytes())));
            consume_budget_for(items.len()).await;
            // The deadline is for the server, and not for our turns with the pages of other servers.
            deadline += paused.elapsed();
        } else if page.bytes().len() > MAX_EVENT_BYTES {
            return Err(ApiError::Transport(format!("an item of the list has more than {MAX_EVENT_BYTES} bytes")));
        }
    }
    Ok(page)
}

#[cfg(test)]
mod slow_list_tests;
#[cfg(test)]
mod tests;
