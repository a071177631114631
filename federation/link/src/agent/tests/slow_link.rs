//! A link of 1 Mbit/s with 200 ms each way, and with buffers that never fill.

use std::{collections::VecDeque, time::Duration};

use federation_deliver::{Query, SyncStatus};
use federation_runtime::{Key, Priority::High, Resource};
use futures::StreamExt;
use prost::Message;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::rig::*;
use crate::{LinkError, Pipe};

const BYTES_PER_SECOND: f64 = 125_000.0;
const DELAY: Duration = Duration::from_millis(200);
const LARGE: usize = 1_200 << 10;
const SECOND: Duration = Duration::from_secs(1);

fn slow_direction<T: Message + 'static>() -> (mpsc::Sender<T>, Incoming<T>) {
    let ((sender, mut sent), (deliver, mut delivered)) = (mpsc::channel::<T>(8), mpsc::unbounded_channel());
    tokio::spawn(async move {
        let (mut on_the_way, mut free_at) = (VecDeque::<(Instant, T)>::new(), Instant::now());
        loop {
            let next_arrival = on_the_way.front().map(|(at, _)| *at);
            tokio::select! {
                message = sent.recv() => {
                    let Some(message) = message else { return };
                    let takes = Duration::from_secs_f64(message.encoded_len() as f64 / BYTES_PER_SECOND);
                    free_at = free_at.max(Instant::now()) + takes;
                    on_the_way.push_back((free_at + DELAY, message));
                }
                () = sleep_until(next_arrival.unwrap_or(free_at)), if next_arrival.is_some() => {
                    let _ = deliver.send(Ok(on_the_way.pop_front().unwrap().1));
                }
            }
        }
    });
    (sender, futures::stream::poll_fn(move |context| delivered.poll_recv(context)).boxed())
}

/// Returns the two ends of the stream. Dropping them cuts it.
fn connect(leader: &Leader, process: &Process) -> [AbortOnDropHandle<LinkError>; 2] {
    let ((to_agent, from_leader), (to_leader, from_agent)) = (slow_direction(), slow_direction());
    let client = process.client.clone();
    let at_agent = tokio::spawn(async move { client.serve(from_leader, &to_leader).await });
    [AbortOnDropHandle::new(at_agent), leader.serve(Pipe { incoming: from_agent, outgoing: to_agent })]
}

fn start() -> (FakeMember, Leader, Process) {
    let cluster = FakeMember::default();
    let process = Process::start(&cluster, &[]);
    (cluster, Leader::new(), process)
}

#[tokio::test(start_paused = true)]
async fn questions_and_small_edits_pass_a_delivery_that_fills_the_link() {
    for (count, bytes) in [(5, LARGE), (1_500, 4 << 10)] {
        let (cluster, leader, process) = start();
        let (ends, began) = (connect(&leader, &process), Instant::now());
        sleep(SECOND).await;
        let names = Vec::from_iter((0..count).map(|number| format!("bulk-{number}")));
        names.iter().for_each(|name| leader.place_padded(name, 1, bytes));
        let (member, mut edits) = (leader.delivery.as_ref().unwrap().member(), 0);
        while !names.iter().all(|name| leader.status(name) == SyncStatus::InSync) {
            edits += 1;
            leader.place("flags", edits, High);
            let (query, asked) =
                (Query::Object { resource: Resource::new("", "v1", "pods"), key: Key::new(None, "a") }, Instant::now());
            assert!(member.query(query, SECOND * 3).await.is_ok(), "{count} of {bytes}");
            assert!(asked.elapsed() < SECOND * 5 / 2, "{count} of {bytes}: an answer took {:?}", asked.elapsed());
            sleep_until(asked + SECOND * 3).await;
            // Among small manifests, an edit takes its turn.
            assert!(bytes < LARGE || cluster.has("flags") == Some(digest(edits)));
        }
        let needed = (count * bytes) as f64 / BYTES_PER_SECOND;
        assert!(began.elapsed().as_secs_f64() < needed * 1.15, "{:?} for {needed} s of data", began.elapsed());
        assert!(!ends.iter().any(AbortOnDropHandle::is_finished));
    }
}

#[tokio::test(start_paused = true)]
async fn a_manifest_on_its_way_never_undoes_what_was_sent_after_it() {
    type Change = fn(&Leader);
    for (change, expected) in [
        ((|leader| leader.place("big", 2, High)) as Change, Some(digest(2))),
        (|leader| leader.place_padded("big", 3, LARGE), Some(digest(3))),
        (|leader| leader.remove("big"), None),
    ] {
        let (cluster, leader, process) = start();
        let _ends = connect(&leader, &process);
        leader.place_padded("big", 1, LARGE);
        sleep(SECOND * 5).await;
        change(&leader);
        sleep(SECOND * 30).await;
        assert_eq!((cluster.has("big"), cluster.0.lock().writes), (expected, expected.iter().len()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_was_cut_off_arrives_on_the_next_stream_and_crosses_no_later_one() {
    let (cluster, leader, process) = start();
    let ends = connect(&leader, &process);
    leader.place_padded("big", 1, LARGE);
    sleep(SECOND * 5).await;
    drop(ends);
    settle().await;
    assert_eq!(cluster.has("big"), None);
    let ends = connect(&leader, &process);
    sleep(SECOND * 13).await;
    assert_eq!((cluster.has("big"), leader.status("big")), (Some(digest(1)), SyncStatus::InSync));
    drop(ends);
    settle().await;
    let stream = Stream::between(&leader, &process);
    settle().await;
    assert!(stream.down.passed.lock().iter().map(Message::encoded_len).sum::<usize>() < 1_000);
}
