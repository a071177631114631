//! Kills and freezes. Managers, agents and servers each have a series of their own, so their faults overlap.

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use fastrand::Rng;
use federation_testkit::{Daemon, Signal};
use futures::future::join_all;
use tokio::time::sleep;

use super::stage::Stage;

/// From well within every deadline, to beyond those of a Lease, a call and a ping.
const OUTAGE_MS: Range<u64> = 500..25_000;
const RESPITE_MS: Range<u64> = 1_000..15_000;
const SITES: [&str; 4] = ["host", "a", "b", "c"];

#[derive(Clone, Copy, Debug)]
enum Fault {
    FreezeLeader,
    FreezeStandby,
    KillLeader,
    KillStandby,
    FreezeAgent(&'static str),
    KillAgent(&'static str),
    FreezeApiServer(&'static str),
    KillApiServer(&'static str),
    FreezeEtcd(&'static str),
    KillEtcd(&'static str),
}

/// Faults are dealt from a shuffled deck, so that a long run leaves none out.
struct Series {
    all: Vec<Fault>,
    deck: Vec<Fault>,
    rng: Rng,
    dealt: Vec<Fault>,
}

pub struct Faults<'a> {
    stage: &'a Stage,
    series: [Series; 3],
}

impl<'a> Faults<'a> {
    pub fn new(stage: &'a Stage, rng: &mut Rng) -> Self {
        use Fault::*;
        let of_site = |site| [FreezeApiServer(site), KillApiServer(site), FreezeEtcd(site), KillEtcd(site)];
        let series = [
            vec![FreezeLeader, FreezeStandby, KillLeader, KillStandby],
            vec![FreezeAgent("b"), FreezeAgent("c"), KillAgent("c")],
            SITES.into_iter().flat_map(of_site).collect(),
        ];
        Self { stage, series: series.map(|all| Series { all, deck: Vec::new(), rng: rng.fork(), dealt: Vec::new() }) }
    }

    /// Begins faults for this long, and returns once the last has been undone.
    pub async fn rage_for(&mut self, duration: Duration) {
        let (stage, end) = (self.stage, Instant::now() + duration);
        join_all(self.series.iter_mut().map(async |series| {
            while Instant::now() < end {
                let (fault, [respite, outage]) = series.deal();
                sleep(respite).await;
                stage.note(&format!("{fault:?} for {outage:.1?}"));
                fault.inflict(stage, outage).await;
                stage.record(&format!("{fault:?} is over"));
            }
        }))
        .await;
    }

    pub fn tally(&self) -> BTreeMap<String, usize> {
        let mut tally = BTreeMap::new();
        for fault in self.series.iter().flat_map(|series| &series.dealt) {
            *tally.entry(format!("{fault:?}").replace('"', "")).or_default() += 1;
        }
        tally
    }
}

impl Series {
    fn deal(&mut self) -> (Fault, [Duration; 2]) {
        if self.deck.is_empty() {
            self.deck.clone_from(&self.all);
            self.rng.shuffle(&mut self.deck);
        }
        let fault = self.deck.pop().unwrap();
        self.dealt.push(fault);
        (fault, [RESPITE_MS, OUTAGE_MS].map(|range| Duration::from_millis(self.rng.u64(range))))
    }
}

impl Fault {
    async fn inflict(self, stage: &Stage, outage: Duration) {
        let (f, veteran, mortal) = (&stage.f, &stage.f.manager, &stage.mortal);
        match self {
            Self::FreezeLeader | Self::FreezeStandby => {
                let is_mortal = stage.leads(mortal).await == matches!(self, Self::FreezeLeader);
                freeze(if is_mortal { mortal } else { veteran }, sleep(outage)).await;
            }
            Self::KillLeader | Self::KillStandby => {
                // The veteran is never killed, so the other is first brought into the role that the fault names.
                let (leader, standby) =
                    if matches!(self, Self::KillLeader) { (mortal, veteran) } else { (veteran, mortal) };
                if !stage.leads(leader).await {
                    freeze(standby, stage.wait_until_leading(leader)).await;
                    sleep(outage / 4).await;
                }
                stage.record("kill the other manager");
                mortal.kill().await;
                sleep(outage).await;
                stage.start_mortal();
            }
            Self::FreezeAgent(member) => freeze(&f.site(member).agent, sleep(outage)).await,
            Self::KillAgent(member) => {
                f.site(member).agent.kill().await;
                sleep(outage).await;
                f.site(member).agent.start();
            }
            Self::FreezeApiServer(site) | Self::FreezeEtcd(site) => {
                let plane = f.site(site).plane;
                let server = if matches!(self, Self::FreezeEtcd(_)) { plane.etcd() } else { plane.api_server() };
                server.freeze();
                sleep(outage).await;
                server.thaw();
            }
            Self::KillApiServer(site) | Self::KillEtcd(site) => {
                let plane = f.site(site).plane;
                let server = if matches!(self, Self::KillEtcd(_)) { plane.etcd() } else { plane.api_server() };
                server.stop();
                sleep(outage).await;
                plane.start_etcd().await.unwrap_or_else(|cause| panic!("{cause}"));
                plane.start_api_server().await.unwrap_or_else(|cause| panic!("{cause}"));
            }
        }
    }
}

async fn freeze(daemon: &Daemon, until: impl Future<Output = ()>) {
    daemon.signal(Signal::STOP);
    until.await;
    daemon.signal(Signal::CONT);
}
