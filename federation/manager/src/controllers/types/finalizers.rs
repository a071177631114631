//! Lets the objects of a stopped type be deleted. Their copies stay.

use federation_crds::marks::SYNC_FINALIZER;
use federation_plan::source::without_overdue_orphan;
use federation_runtime::{
    ApiError, Meta, Resource,
    controller::watch::{Query, list},
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    host::{Finalizers, Host, ignore_missing, now},
    shared::federated::deleted_at,
};

const AT_ONCE: usize = 8;

/// Takes our finalizer off every object. A controller that starts again puts it back.
pub(super) async fn remove_sync_finalizers(host: &Host, resource: &Resource) -> Result<(), ApiError> {
    let mut with_finalizer = Vec::new();
    let query = Query { metadata_only: true, ..Query::all(resource.clone(), host.confined_to()) };
    let listed = list(&host.api, &query, |object| {
        let meta = <Meta>::of(object).ok().filter(|meta| meta.finalizers.iter().any(|each| each == SYNC_FINALIZER));
        with_finalizer.extend(meta.map(|meta| {
            let names = without_overdue_orphan(&meta.finalizers, deleted_at(&meta), now().0.as_second());
            (meta.key(), Finalizers { names, version: meta.resource_version })
        }));
    });
    ignore_missing(listed.await)?;
    let remove = |(key, finalizers)| async move {
        ignore_missing(host.remove_finalizer(resource.path(&key), &finalizers, SYNC_FINALIZER).await)
    };
    stream::iter(with_finalizer).map(Ok).try_for_each_concurrent(AT_ONCE, remove).await
}
