//! What `diff` predicts is what the manager then does, holds included, over seeded histories of edits.

mod fate;
mod history;

use std::{collections::BTreeSet, ops::Range};

use federation_testkit::eventually;

use self::{
    fate::{Fate, Fates, Snapshot, forecast_of},
    history::{History, Step},
};
use super::*;

/// The seed of an ordinary run. It was chosen because every effect occurs in it.
const USUAL_SEED: u64 = 3;
const STEPS: usize = 25;

/// `FORECAST_SEEDS` is one seed, or a range such as `0..8`.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("FORECAST_SEEDS").ok()?;
    let number = |part: &str| part.parse().expect("FORECAST_SEEDS is N or FROM..TO");
    Some(text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to)))
}

#[tokio::test]
async fn the_manager_does_what_diff_predicts_and_nothing_else() {
    let mut occurred = BTreeSet::new();
    for seed in chosen_seeds().unwrap_or(USUAL_SEED..USUAL_SEED + 1) {
        occurred.extend(run(seed).await);
    }
    let effects = ["Create", "Change", "Remove", "Release", "Blocked", "Refused", "Unchanged", "approval"];
    let causes = ["UnknownName", "MissingField", "Protected", "InUse", "NamespacePlacement", "NamespaceSelector"];
    let missing = Vec::from_iter(effects.iter().chain(&causes).filter(|it| !occurred.contains(**it)));
    assert!(missing.is_empty() || chosen_seeds().is_some(), "{missing:?} never occurred; choose another seed");
}

/// Returns the effects, and the causes of holds, that occurred.
async fn run(seed: u64) -> BTreeSet<String> {
    let settings = json!({"deletionGuard": {"bulkLimit": 2}, "controllerDuration": {"availableDelay": "1ms"}});
    let (f, first) = mixed_fleet(two_members().config(settings)).await;
    let namespaces = [first, f.federated_namespace(&["*"]).await];
    let mut history = History::begin(&f, seed, &namespaces).await;
    let mut trial =
        Trial { f: &f, namespaces: &namespaces, last: Snapshot::default(), occurred: BTreeSet::new(), mismatches: 0 };
    trial.apply(&history.everything()).await;
    trial.last = trial.wait_for_rest().await;

    for number in 1..=STEPS {
        let (kind, step) = history.next_step();
        println!("seed {seed}, step {number}: {kind:?}");
        let mut file = match step {
            Step::Apply(file) => file,
            Step::DeleteAndApply { protected, then } => {
                let file = [protected];
                trial.check(&file, &trial.predict(&file).await).await;
                trial.delete(&then).await;
                vec![then]
            }
        };
        // An approval comes with the edit, or after the hold, or not at all.
        let (mut outcome, timing) = (trial.predict(&file).await, history.choose(3));
        if let Some((at, id)) = offered_approval(&file, &outcome).filter(|_| timing > 0) {
            if timing == 2 {
                trial.check(&file, &outcome).await;
            }
            file[at] = history.approve(&file[at], &id);
            trial.occurred.insert("approval".into());
            outcome = trial.predict(&file).await;
        }
        trial.check(&file, &outcome).await;
    }

    f.settle().await;
    assert_eq!(Snapshot::take(&f, &namespaces).await.fates_since(&trial.last), trial.last.waits(), "after the end");
    println!("seed {seed}: {:?}", trial.occurred);
    assert_eq!(trial.mismatches, 0, "with FORECAST_SEEDS={seed}, diff was wrong; see MISMATCH in the output");
    trial.occurred
}

/// The first ID that `diff` offers for `kubefed.io/approve`, and the place in the file of the object that it is for.
fn offered_approval(file: &[Value], outcome: &Value) -> Option<(usize, String)> {
    outcome["changes"].as_array()?.iter().find_map(|change| {
        let (_, id) = change["message"].as_str()?.split_once("kubefed.io/approve: ")?;
        let at = file.iter().position(|object| fate::name_of(object) == fate::name_in(change))?;
        Some((at, id.trim_matches('"').into()))
    })
}

struct Trial<'a> {
    f: &'a Federation,
    namespaces: &'a [String],
    /// The fleet at rest after the last step. Whatever happens late is thereby counted against the next one.
    last: Snapshot,
    occurred: BTreeSet<String>,
    mismatches: usize,
}

impl Trial<'_> {
    fn write(&self, file: &[Value]) -> String {
        let path = self.f.scratch().join("edit.yaml");
        std::fs::write(&path, file.iter().map(|object| format!("---\n{object}\n")).collect::<String>()).unwrap();
        path.to_str().unwrap().into()
    }

    async fn diff(&self, flags: &[&str]) -> Value {
        let output = on_host(self.f, None, &[&["diff", "-o", "json"], flags].concat()).await;
        assert!(matches!(output.code, Some(0 | 1)), "{output:?}");
        json_of(&output)
    }

    async fn apply(&self, file: &[Value]) {
        self.f.kubectl(["apply", "--validate=false", "-f", &self.write(file)]).await.success();
    }

    async fn predict(&self, file: &[Value]) -> Value {
        self.diff(&["-f", &self.write(file)]).await
    }

    /// Applies the file, and compares the fate of every copy with the `outcome` that `diff` gave for it.
    async fn check(&mut self, file: &[Value], outcome: &Value) {
        let forecast = forecast_of(outcome);
        println!("  applying {}\n  predicted {forecast:?}", json!(file));
        self.apply(file).await;
        let now = self.wait_for_rest().await;

        // `diff` need not repeat what goes on waiting as it did, in an object that the file does not name.
        let (named, waited) = (Vec::from_iter(file.iter().map(fate::name_of)), self.last.waits());
        let mut fates = now.fates_since(&self.last);
        fates.retain(|copy, fate| {
            forecast.contains_key(copy) || named.contains(&copy.object) || waited.get(copy) != Some(fate)
        });
        for copy in BTreeSet::from_iter(fates.keys().chain(forecast.keys())) {
            let (real, predicted) = (fates.get(copy), forecast.get(copy));
            if real != predicted {
                println!("  MISMATCH {copy:?}: predicted {predicted:?}, and found {real:?}");
                self.mismatches += 1;
            }
        }
        self.occurred.extend(fates.values().flat_map(Fate::words));
        self.occurred.extend((outcome["unchanged"] != 0).then(|| "Unchanged".into()));

        // A new object of the same name would adopt a released copy, and adoption is not this test's subject.
        self.last = now;
        for (copy, _) in fates.iter().filter(|(_, fate)| **fate == Fate::Release) {
            self.last.delete_by_hand(self.f, copy).await;
        }
    }

    /// `diff` says nothing of deletions, so only protected objects are deleted, whose copies must all be held.
    async fn delete(&mut self, object: &Value) {
        self.f.host.delete(object).await;
        let now = self.wait_for_rest().await;
        let fates = now.fates_since(&self.last);
        assert!(fates.values().all(Fate::is_wait), "{fates:?}");
        self.last = now;
    }

    /// The fleet is at rest when no status tells of work in progress, and all that a comparison of the whole host finds
    /// is what the statuses say is waiting.
    async fn wait_for_rest(&self) -> Snapshot {
        let observe = async || -> Result<Snapshot, String> {
            let before = Snapshot::of_host(self.f, self.namespaces).await;
            before.require_idle_host()?;
            let remaining: Fates = forecast_of(&self.diff(&[]).await);
            let after = Snapshot::take(self.f, self.namespaces).await;
            after.require_idle_members()?;
            match after.waits() {
                _ if !after.has_same_host(&before) => Err("the fleet is still changing".into()),
                waits if waits != remaining => Err(format!("the statuses say {waits:?}, and diff says {remaining:?}")),
                _ => Ok(after),
            }
        };
        eventually("the fleet is at rest", observe, Result::is_ok).await.unwrap()
    }
}
