//! Faults that strike chosen requests.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Request;
use crate::eventually;

type Matcher = Box<dyn Fn(&Request) -> bool + Send + Sync>;

pub(super) enum Effect {
    Fail { code: StatusCode, message: String },
    Answer(fn(&Request) -> serde_json::Value),
    Stall,
    WithholdReply,
}

/// A rule that lacks its effect, from [`Relay::on`](crate::Relay::on).
#[must_use = "a rule is in force only once it has an effect"]
pub struct RuleBuilder<'a> {
    rules: &'a Mutex<Vec<Rule>>,
    matches: Matcher,
    after: usize,
    times: usize,
}

impl<'a> RuleBuilder<'a> {
    pub(super) fn new(rules: &'a Mutex<Vec<Rule>>, matches: Matcher) -> Self {
        Self { rules, matches, after: 0, times: usize::MAX }
    }

    /// Lets the first `count` matching requests pass.
    pub fn after(self, count: usize) -> Self {
        Self { after: count, ..self }
    }

    /// Strikes `count` requests and no more.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    /// Answers with an error Status instead of forwarding.
    pub fn fail(self, code: u16) -> Rule {
        self.fail_with(code, "failed by the relay")
    }

    pub fn fail_with(self, code: u16, message: &str) -> Rule {
        let code = StatusCode::from_u16(code).expect("the code is an HTTP status");
        self.add(Effect::Fail { code, message: message.into() })
    }

    /// Answers with this JSON instead of forwarding, as an admission webhook would.
    pub fn answer(self, reply: fn(&Request) -> serde_json::Value) -> Rule {
        self.add(Effect::Answer(reply))
    }

    /// Holds the request until the rule is lifted. If its caller gives up first, the server never sees it.
    pub fn stall(self) -> Rule {
        self.add(Effect::Stall)
    }

    /// Forwards the request, and holds the server's reply until the rule is lifted.
    pub fn withhold_reply(self) -> Rule {
        self.add(Effect::WithholdReply)
    }

    fn add(self, effect: Effect) -> Rule {
        let rule = Rule(Arc::new(State {
            matches: self.matches,
            strikes: self.after..self.after.saturating_add(self.times),
            effect,
            matched: AtomicUsize::default(),
            hits: AtomicUsize::default(),
            lifted: CancellationToken::new(),
        }));
        self.rules.lock().push(rule.clone());
        rule
    }
}

/// A rule, in force until it is lifted or the relay resumes. Dropping this handle changes nothing.
#[derive(Clone)]
pub struct Rule(Arc<State>);

struct State {
    matches: Matcher,
    /// The matching requests that are struck, counted from zero.
    strikes: Range<usize>,
    effect: Effect,
    matched: AtomicUsize,
    hits: AtomicUsize,
    lifted: CancellationToken,
}

impl Rule {
    /// How many requests it has struck. A withheld reply counts once the server has given it.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    pub async fn wait_for_hits(&self, count: usize) {
        eventually(&format!("a rule has struck {count} requests"), async || self.hits(), |&hits| hits >= count).await;
    }

    /// Ends the rule, and releases what it holds.
    pub fn lift(&self) {
        self.0.lifted.cancel();
    }

    pub(super) fn claims(&self, request: &Request) -> bool {
        let State { matches, strikes, matched, lifted, .. } = &*self.0;
        !lifted.is_cancelled() && matches(request) && strikes.contains(&matched.fetch_add(1, Ordering::SeqCst))
    }

    pub(super) fn effect(&self) -> &Effect {
        &self.0.effect
    }

    pub(super) fn count_hit(&self) {
        self.0.hits.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) async fn lifted(&self) {
        self.0.lifted.cancelled().await;
    }
}
