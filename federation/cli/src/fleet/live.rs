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
    overview::{Overview, Scope, Source},
};
use crate::client::is_transient;

/// Types are rarely enabled. Asking for them also shows a host that has gone silent, which a watch would not.
const TYPES_PERIOD: Duration = Duration::from_secs(10);

pub struct View {
    pub installation: Installation,
    pub overview: Overview,
    /// Why the overview may be out of date, by what has failed.
    pub troubles: BTreeMap<String, String>,
}

pub struct Live {
    scope: Scope,
    pub view: watch::Sender<View>,
}

impl Live {
    pub async fn start(installation: Installation, scope: Scope) -> Result<Arc<Self>> {
        installation.require_namespace(scope.namespace.as_deref()).await?;
        let overview = Overview::read(&installation, &scope).await?;
        Ok(Arc::new(Self {
            scope,
            view: watch::Sender::new(View { installation, overview, troubles: BTreeMap::new() }),
        }))
    }

    /// Never returns.
    pub async fn run(&self) {
        loop {
            let (installation, sources) = {
                let view = self.view.borrow();
                (view.installation.clone(), view.overview.sources.clone())
            };
            let watches = sources.iter().map(|(source, within)| self.follow(&installation, source, within.as_deref()));
            tokio::select! {
                _ = join_all(watches) => {}
                view = self.view_of_other_types(&installation) => drop(self.view.send_replace(view)),
            }
        }
    }

    async fn view_of_other_types(&self, known: &Installation) -> View {
        loop {
            sleep(TYPES_PERIOD).await;
            let read = async {
                let installation = Installation::read(&known.host, &known.namespace).await?;
                if installation.types == known.types {
                    return Ok(None);
                }
                let overview = Overview::read(&installation, &self.scope).await?;
                anyhow::Ok(Some(View { installation, overview, troubles: BTreeMap::new() }))
            };
            match read.await {
                Ok(Some(view)) => return view,
                Ok(None) => self.set_trouble("", None),
                Err(error) => {
                    let lead = if is_transient(&error) { "the host does not answer: " } else { "" };
                    self.set_trouble("", Some(format!("{lead}{}", error.to_string().replace('\n', ". "))));
                }
            }
        }
    }

    async fn follow(&self, installation: &Installation, source: &Source, namespace: Option<&str>) {
        let query = Query::all(source.resource(), namespace);
        let (name, mut unlisted) = (query.resource.qualified_name(), HashSet::new());
        follow(installation.host.api(), &query, |event| match event {
            Event::ListStarted => unlisted = self.view.borrow().overview.keys(source).into_iter().collect(),
            // Readers are told once, at the end of the list.
            Event::Listed(json) => drop(self.view.send_if_modified(|view| {
                view.overview.put(source, json).map(|key| unlisted.remove(&key));
                false
            })),
            Event::ListContinues { .. } => {}
            Event::ListDone => {
                self.view.send_modify(|view| unlisted.drain().for_each(|key| view.overview.remove(source, key)))
            }
            Event::Changed(json) => self.view.send_modify(|view| drop(view.overview.put(source, json))),
            Event::Deleted(json) => {
                self.view.send_modify(|view| {
                    <Meta>::of(json).into_iter().for_each(|it| view.overview.remove(source, it.key()))
                });
            }
            Event::Watching => self.set_trouble(&name, None),
            Event::Failed { error, .. } if error.is_not_served() => {}
            Event::Failed { error, .. } => self.set_trouble(&name, Some(format!("cannot watch {name}: {error}"))),
        })
        .await;
    }

    fn set_trouble(&self, subject: &str, trouble: Option<String>) {
        self.view.send_if_modified(|view| match trouble {
            Some(trouble) => view.troubles.insert(subject.into(), trouble).is_none(),
            None => view.troubles.remove(subject).is_some(),
        });
    }
}
