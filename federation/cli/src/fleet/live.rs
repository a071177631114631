//! An overview that follows the host.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use federation_runtime::{
    Meta,
    controller::watch::{Event, Query, follow},
};
use futures::future::join_all;
use tokio::{sync::watch, time::sleep};

use super::{
    installation::Installation,
    overview::{HostList, Overview, Selection},
};
use crate::client::is_transient;

/// How often the type configs are read. They rarely change, but the read also notices a host that has gone silent,
/// which a watch would not.
const TYPES_PERIOD: Duration = Duration::from_secs(10);

/// An overview, with the installation that it was read for.
pub struct View {
    pub installation: Installation,
    pub overview: Overview,
    /// Why the overview may be out of date, by the resource whose watch has failed. The empty key is for the read of
    /// the types.
    pub errors: BTreeMap<String, String>,
}

/// Publishes a [`View`] that watches keep current, for `status --watch` and the dashboard.
pub struct Live {
    selection: Selection,
    pub view: watch::Sender<View>,
}

impl Live {
    pub async fn start(installation: Installation, selection: Selection) -> Result<Arc<Self>> {
        installation.require_namespace(selection.namespace.as_deref()).await?;
        let overview = Overview::read(&installation, &selection).await?;
        Ok(Arc::new(Self {
            selection,
            view: watch::Sender::new(View { installation, overview, errors: BTreeMap::new() }),
        }))
    }

    /// Keeps the view current. It never returns.
    pub async fn run(&self) {
        loop {
            let (installation, lists) = {
                let view = self.view.borrow();
                (view.installation.clone(), view.overview.lists.clone())
            };
            let watches = lists.iter().map(|read| self.follow(&installation, &read.list, read.namespace.as_deref()));
            tokio::select! {
                _ = join_all(watches) => {}
                view = self.next_view_with_other_types(&installation) => drop(self.view.send_replace(view)),
            }
        }
    }

    async fn next_view_with_other_types(&self, known: &Installation) -> View {
        loop {
            sleep(TYPES_PERIOD).await;
            let read = async {
                let installation = Installation::read(&known.host, &known.namespace).await?;
                if installation.types == known.types {
                    return Ok(None);
                }
                let overview = Overview::read(&installation, &self.selection).await?;
                anyhow::Ok(Some(View { installation, overview, errors: BTreeMap::new() }))
            };
            match read.await {
                Ok(Some(view)) => return view,
                Ok(None) => self.set_error("", None),
                Err(error) => {
                    let lead = if is_transient(&error) { "the host does not answer: " } else { "" };
                    self.set_error("", Some(format!("{lead}{}", error.to_string().replace('\n', ". "))));
                }
            }
        }
    }

    async fn follow(&self, installation: &Installation, list: &HostList, namespace: Option<&str>) {
        let query = Query::all(list.resource(), namespace);
        let (name, mut unlisted) = (query.resource.qualified_name(), HashSet::new());
        follow(installation.host.api(), &query, |event| match event {
            Event::ListStarted => unlisted = self.view.borrow().overview.keys(list).into_iter().collect(),
            // Subscribers are notified once, at the end of the list.
            Event::Listed(json) => drop(self.view.send_if_modified(|view| {
                view.overview.put(list, json).map(|key| unlisted.remove(&key));
                false
            })),
            Event::ListContinues { .. } => {}
            Event::ListDone => {
                self.view.send_modify(|view| unlisted.drain().for_each(|key| view.overview.remove(list, key)))
            }
            Event::Changed(json) => self.view.send_modify(|view| drop(view.overview.put(list, json))),
            Event::Deleted(json) => {
                if let Ok(meta) = <Meta>::of(json) {
                    self.view.send_modify(|view| view.overview.remove(list, meta.key()));
                }
            }
            Event::Watching => self.set_error(&name, None),
            Event::Failed { error, .. } if error.is_not_served() => {}
            Event::Failed { error, .. } => self.set_error(&name, Some(format!("cannot watch {name}: {error}"))),
        })
        .await;
    }

    fn set_error(&self, origin: &str, error: Option<String>) {
        self.view.send_if_modified(|view| match error {
            Some(error) => view.errors.insert(origin.into(), error).is_none(),
            None => view.errors.remove(origin).is_some(),
        });
    }
}
