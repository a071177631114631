//! Carries requests and watches between a process and a server, as the faults allow.

use std::{
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    agents,
    faults::{Ending, Fate, Flow, compact_at_times},
    process::Process,
    server::{
        Call, Kind, Refusal, Reply, Server, Verb,
        kinds::{LEASE, SECRET},
    },
    world::{Author, CLUSTERS, Leader, Shared, World},
};

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Feed = mpsc::UnboundedSender<io::Result<Frame<Bytes>>>;

#[derive(Clone, Copy)]
pub enum Caller {
    /// With the number of its replica.
    Manager(usize),
    /// With its member.
    Agent(usize),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub caller: Caller,
    pub cluster: usize,
}

#[derive(Clone)]
pub struct Connection {
    pub world: Shared,
    pub process: Arc<Process>,
    pub link: Link,
}

/// An open watch.
pub struct Watcher {
    cluster: usize,
    kind: &'static Kind,
    news: Weak<Notify>,
}

impl Watcher {
    /// Returns whether it is still open.
    pub fn tell(&self, cluster: usize, changed: &Kind) -> bool {
        if changed == self.kind {
            self.wake(cluster);
        }
        self.news.strong_count() > 0
    }

    pub fn wake(&self, cluster: usize) {
        if let Some(news) = self.news.upgrade().filter(|_| cluster == self.cluster) {
            news.notify_one();
        }
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}  {}", self.caller, CLUSTERS[self.cluster])
    }
}

impl std::fmt::Display for Caller {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Manager(replica) => write!(formatter, "mgr-{replica}"),
            Self::Agent(member) => write!(formatter, "agt-{member}"),
        }
    }
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

impl Connection {
    pub fn client(self) -> kube::Client {
        // In a task of its own, because a request that has left goes on although its sender gives up or dies.
        let send = move |request| {
            let world = self.world.clone();
            tokio::spawn(self.clone().exchange(request)).map(move |ended| {
                ended.unwrap_or_else(|panic| {
                    world.lock().fail("simulator", panic.to_string());
                    Err(reset())
                })
            })
        };
        kube::Client::new(tower::service_fn(send), "default")
    }

    async fn exchange(self, request: Request<kube::client::Body>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await.unwrap());
        let (sent, is_write, call) = (Instant::now(), request.method() != Method::GET, Call::parse(&request));
        let restores = self.restores();
        let fate = {
            let mut world = self.world.lock();
            let parsed = call.as_ref().ok().and_then(Option::as_ref);
            let mut fate = Fate::draw(&mut world, self.link, parsed, is_write);
            if let Some(meter) = &mut world.meter {
                meter.note(self.link.cluster, parsed, &mut fate);
            }
            if let (Ok(Some(call)), true) = (&call, is_write) {
                world.witness.activity.note(self.link.cluster, call, &fate);
            } else {
                world.witness.activity.note_read(&fate);
            }
            fate
        };
        let is_list = matches!(&call, Ok(Some(call)) if call.verb == Verb::List);
        sleep(fate.way_there).await;
        let (mut reply, mut watch) = (Reply::default(), None);
        if fate.arrives && self.restores() == restores {
            let mut world = self.world.lock();
            let (method, uri, body) = (request.method(), request.uri(), str::from_utf8(request.body()).unwrap());
            world.trace(format_args!("{} {method} {uri} {body}", self.link));
            reply = match call {
                Ok(Some(call)) if call.verb == Verb::Watch => {
                    watch = Some(call);
                    (200, String::new())
                }
                Ok(Some(call)) => self.serve(&mut world, call, sent),
                Ok(None) => Server::document(uri.path()),
                Err(refusal) => refusal.into(),
            };
            if reply.0 == Refusal::UNSUPPORTED {
                world.fail("simulator", reply.1.clone());
            }
        }
        sleep(fate.way_back).await;
        if is_list && !matches!(fate.ending, Ending::Answered) {
            self.world.lock().witness.activity.note_failed_list();
        }
        let (code, body) = match fate.ending {
            _ if self.restores() != restores => (0, String::new()),
            Ending::Answered => reply,
            Ending::NotFound(page) => (404, page.into()),
            Ending::Refused(refusal) => refusal.into(),
            Ending::Reset => (0, String::new()),
        };
        self.world.lock().trace(format_args!("{} hears {code} of {} {}", self.link, request.method(), request.uri()));
        let body = match (code, watch) {
            (0, _) => return Err(reset()),
            (200, Some(call)) => self.open_watch(call),
            _ => Full::new(body.into()).map_err(|never| match never {}).boxed_unsync(),
        };
        Ok(Response::builder().status(code).body(body).unwrap())
    }

    fn restores(&self) -> usize {
        self.world.lock().servers[self.link.cluster].restores
    }

    fn author(&self, world: &mut World, call: &Call, sent: Instant) -> Author {
        match self.link.caller {
            // The agent's own state is no copy.
            Caller::Agent(_) if call.kind == &SECRET => Author::Other,
            Caller::Agent(member) if call.verb == Verb::Apply && !agents::is_in_step(world, member) => {
                world.count("repair by an agent that is alone");
                Author::Manager { sent: world.began }
            }
            _ => Author::Manager { sent },
        }
    }

    fn serve(&self, world: &mut World, call: Call, sent: Instant) -> Reply {
        let Link { caller, cluster } = self.link;
        if let Some(refusal) = crate::rollouts::refusal(cluster, &call) {
            return refusal.into();
        }
        let (is_lease, known) = (call.kind == &LEASE, world.servers[cluster].history.len());
        let author = self.author(world, &call, sent);
        let reply = world.change(cluster, author, |server, now| server.answer(call, now));
        if reply.0 == 410 {
            world.count("410");
        }
        if world.servers[cluster].history.len() == known {
            return reply;
        }
        match caller {
            Caller::Manager(replica) if is_lease => {
                let same = world.leader.as_ref().filter(|last| Arc::ptr_eq(&last.process, &self.process));
                let since = same.map_or_else(Instant::now, |same| same.since);
                let leader = Leader { replica, process: self.process.clone(), since, renewed: Instant::now() };
                if world.leader.replace(leader).is_some_and(|last| last.replica != replica) {
                    world.count("another replica leads");
                }
            }
            _ => world.manager_wrote.notify_waiters(),
        }
        if world.weather.crashes_now(cluster) {
            world.count("crash after a write");
            self.process.kill();
        }
        reply
    }

    fn open_watch(self, call: Call) -> Body {
        let (feed, mut lines) = mpsc::unbounded_channel();
        let lifetime = Duration::from_secs(call.timeout_seconds);
        let restores = self.restores();
        tokio::spawn(timeout(lifetime, self.feed_watch(call, feed, restores)));
        StreamBody::new(stream::poll_fn(move |context| lines.poll_recv(context))).boxed_unsync()
    }

    async fn feed_watch(self, mut call: Call, feed: Feed, restores: usize) {
        let (news, cluster) = (Arc::new(Notify::new()), self.link.cluster);
        self.world.lock().watchers.push(Watcher { cluster, kind: call.kind, news: Arc::downgrade(&news) });
        let mut is_open = false;
        while !feed.is_closed() {
            let flow = self.world.lock().weather.flow(self.link, call.kind);
            let has_drained = self.world.lock().servers[cluster].has_drained;
            match flow {
                _ if self.restores() != restores && has_drained => return,
                _ if self.restores() != restores => return drop(feed.send(Err(reset()))),
                Flow::Broken => return drop(feed.send(Err(reset()))),
                Flow::HeldUntil(end) => {
                    sleep_until(end).await;
                    compact_at_times(&mut self.world.lock(), cluster);
                    continue;
                }
                Flow::Free => {}
            }
            let lag = {
                let mut world = self.world.lock();
                let events = world.servers[cluster].events(&mut call, std::mem::replace(&mut is_open, true));
                let (has_expired, lines) = (events.is_err(), events.unwrap_or_else(|error| error));
                if !lines.is_empty() {
                    let (plural, version) = (call.kind.plural, call.since);
                    world.trace(format_args!("{} sees {plural} up to version {version}", self.link));
                    let _ = feed.send(Ok(Frame::data(lines.into())));
                }
                if has_expired {
                    return world.count("410");
                }
                world.millis(1..20)
            };
            news.notified().await;
            sleep(lag).await;
        }
    }
}
