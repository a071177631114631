//! Steady edits while every process is killed and frozen at random.
//!
//! A round is a storm, in which edits, faults and checks of the copies run side by side, and then a calm, in which the
//! fleet must come to hold exactly what was declared.

mod audit;
mod client;
mod editor;
mod faults;
mod growth;
mod model;
mod stage;

use std::{
    cell::RefCell,
    env,
    time::{Duration, Instant},
};

use fastrand::Rng;
use tokio_util::sync::CancellationToken;

use self::{audit::Auditor, editor::Editor, faults::Faults, growth::Growth, model::Model, stage::Stage};

const LONGEST_STORM: Duration = Duration::from_secs(75);

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_leaked_while_every_process_is_killed_and_frozen() {
    let seed = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let minutes = setting("SOAK_MINUTES").unwrap_or(30);
    let duration = Duration::from_secs(minutes * 60);
    println!("SOAK_SEED={seed} SOAK_MINUTES={minutes}");

    let (stage, model, mut rng) = (Stage::start().await, RefCell::new(Model::default()), Rng::with_seed(seed));
    let mut editor = Editor::new(&stage, &model, rng.fork());
    let mut faults = Faults::new(&stage, &mut rng);
    let auditor = Auditor::start(&stage, &model).await;
    editor.populate().await;
    auditor.wait_until_exact().await;

    let (start, mut growth, mut slowest) = (Instant::now(), Growth::default(), Duration::ZERO);
    while start.elapsed() < duration || !growth.can_be_judged() {
        let calm = CancellationToken::new();
        let storm = async {
            faults.rage_for(LONGEST_STORM.min(duration / 5)).await;
            calm.cancel();
        };
        tokio::join!(storm, editor.edit_until(&calm), auditor.watch_until(&calm));
        stage.assert_running();
        let recovery = auditor.wait_until_exact().await;
        slowest = slowest.max(recovery);
        stage.note(&format!("exact {recovery:.0?} after the storm"));

        // Only after the audit, since a new leader would mend what the old one was stuck on.
        stage.let_the_veteran_lead().await;
        editor.touch_every_kind().await;
        auditor.wait_until_exact().await;
        growth.sample(&stage).await;
    }

    println!("\n{:.0?} of soak; the slowest recovery took {slowest:.0?}", start.elapsed());
    println!("edits: {:#?}\nfaults: {:#?}\n{}", editor.tally, faults.tally(), model.borrow().summary());
    model.borrow().assert_watched();
    growth.assert_flat();
    stage.assert_no_panic();
}

fn setting(variable: &str) -> Option<u64> {
    let value = env::var(variable).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, and is {value:?}")))
}
