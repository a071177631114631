//! The interface through which the host's controllers reach a member.

use std::{sync::Arc, time::Duration};

use federation_runtime::ApiError;
use futures::future::BoxFuture;

use super::{
    query::{Answer, Query},
    type_sync::{Notify, TypeSync, TypeSyncSpec},
};

/// One member, whether this process reaches its API server or its agent.
pub trait MemberClient: Send + Sync {
    /// Starts syncing one type. The returned future does the work, and dropping it cancels every request.
    fn open(&self, spec: Arc<TypeSyncSpec>, notify: Notify) -> (Arc<dyn TypeSync>, BoxFuture<'static, ()>);

    /// Asks one question, and gives up after `deadline`.
    fn query(&self, query: Query, deadline: Duration) -> BoxFuture<'_, Result<Answer, ApiError>>;
}
