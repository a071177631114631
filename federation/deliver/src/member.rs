//! What the host's controllers ask of a member, however it is reached.

use std::sync::Arc;

use federation_plan::{
    Problem, Target,
    step::{Order, Policy},
};
use federation_runtime::{Key, Priority, Resource};
use futures::future::BoxFuture;

pub trait Member: Send + Sync {
    /// Starts delivering one type. The channel works while the future is polled, and dropping that ends every request.
    fn open(&self, spec: Arc<ChannelSpec>, notify: Notify) -> (Arc<dyn Channel>, BoxFuture<'static, ()>);
}

/// The copies of one type in one member. No method waits, so a member cannot hold up its caller.
pub trait Channel: Send + Sync {
    /// Replaces the standing order for a copy. With `None`, whatever is there is left alone.
    fn order(&self, key: &Key, order: Option<Order>, priority: Priority);

    /// How far the standing order has got.
    fn report(&self, key: &Key) -> Report;

    /// Whether an object that this federation manages is known to be there.
    fn holds_copy(&self, key: &Key) -> bool;
}

#[derive(Clone, Debug)]
pub struct ChannelSpec {
    pub target: Target,
    pub resource: Resource,
    /// The only namespace to look at, in scope Namespaced.
    pub namespace: Option<String>,
    pub federation_id: Arc<str>,
    pub policy: Policy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Pending,
    InSync,
    /// The member confirmed that it holds no copy.
    Gone,
    /// There is a copy to remove, and the gate has not yet permitted it.
    AwaitingPermit,
    Problem(Problem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The report has changed.
    Progress,
    /// A copy turned up for which there is no order.
    Unordered,
}

/// Called with the channel locked, so it must not call back into it.
pub type Notify = Arc<dyn Fn(&Key, Notice) + Send + Sync>;
