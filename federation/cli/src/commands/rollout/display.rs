//! Shows a rollout's progress: redrawn in place on a terminal, and as a log of changes elsewhere.

use anyhow::Result;
use federation_crds::rollout::{
    LAST_STAGE, MemberProgress, MemberState, RolloutPolicySpec, RolloutPolicyStatus as Status,
};

use crate::terminal::{
    output::{self, inert},
    program::with_own_name,
    screen::{is_terminal, table},
};

const BAR_WIDTH: usize = 20;
/// The most members in one frame. A frame can be redrawn only if it fits the window.
const MEMBERS_SHOWN: usize = 10;
const MESSAGE_WIDTH: usize = 80;

#[derive(Default)]
pub struct ProgressView {
    shown: Vec<String>,
}

impl ProgressView {
    pub fn show(&mut self, spec: &RolloutPolicySpec, status: &Status) -> Result<()> {
        if !is_terminal() {
            let lines = log(status);
            let before = std::mem::replace(&mut self.shown, lines);
            return self.shown.iter().filter(|line| !before.contains(line)).try_for_each(output::print);
        }
        let lines = frame(spec, status);
        if lines != self.shown {
            let erase = if self.shown.is_empty() { String::new() } else { format!("\x1b[{}F\x1b[J", self.shown.len()) };
            // Line wrapping is off while the frame is written, so that each line takes one row.
            output::write_result(&format!("{erase}\x1b[?7l{}\n\x1b[?7h", with_own_name(&lines.join("\n"))))?;
            self.shown = lines;
        }
        Ok(())
    }
}

fn headline(status: &Status) -> String {
    inert(&format!("{}: {}", status.phase.map_or("Pending".into(), |phase| format!("{phase:?}")), status.message))
}

fn describe(member: &MemberProgress) -> String {
    let cause = member.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    format!("{:?} at revision {}{cause}", member.state, member.revision)
}

fn log(status: &Status) -> Vec<String> {
    let line = |member: &MemberProgress| inert(&format!("  {} ({}): {}", member.name, member.stage, describe(member)));
    status.clusters.iter().map(line).chain([headline(status)]).collect()
}

fn frame(spec: &RolloutPolicySpec, status: &Status) -> Vec<String> {
    let stages = spec.stages.iter().map(|stage| &*stage.name).chain([LAST_STAGE]);
    let stage_row = |name: &str| {
        let states: Vec<_> = status.clusters.iter().filter(|member| member.stage == name).map(|it| it.state).collect();
        let done = states.iter().filter(|state| **state == MemberState::Done).count();
        let filled = (done * BAR_WIDTH).checked_div(states.len()).or((name != LAST_STAGE).then_some(0))?;
        Some([name.to_owned(), format!("[{:.<BAR_WIDTH$}]", "#".repeat(filled)), format!("{done}/{}", states.len())])
    };
    let mut lines = table(stages.filter(|_| !status.clusters.is_empty()).filter_map(stage_row));
    let mut notable: Vec<_> =
        status.clusters.iter().filter(|it| !matches!(it.state, MemberState::Done | MemberState::Waiting)).collect();
    notable.sort_by_key(|member| member.state != MemberState::Failed);
    lines.extend(table(
        notable.iter().take(MEMBERS_SHOWN).map(|member| [format!("  {}", member.name), describe(member)]),
    ));
    lines.extend(notable.len().checked_sub(MEMBERS_SHOWN + 1).map(|more| format!("  and {} more", more + 1)));
    lines.extend(textwrap::wrap(&headline(status), MESSAGE_WIDTH).into_iter().map(Into::into));
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_frame_has_a_bar_for_each_stage_and_names_the_members_that_are_busy() {
        let stage = |name| json!({"name": name, "clusterSelector": {}});
        let spec = json!({"stages": [stage("canary"), stage("empty"), stage("prod")]});
        let status = json!({"phase": "Progressing", "message": "releasing revision 2", "clusters": [
            {"name": "a", "stage": "canary", "revision": 2, "state": "Done"},
            {"name": "b", "stage": "prod", "revision": 2, "state": "Done"},
            {"name": "c", "stage": "prod", "revision": 2, "state": "Updating", "message": "0 of 1\u{1b}[2J"},
            {"name": "d", "stage": "rest", "revision": 1, "state": "Waiting"},
        ]});
        let expected = [
            "canary   [####################]   1/1",
            "empty    [....................]   0/0",
            "prod     [##########..........]   1/2",
            "rest     [....................]   0/1",
            r"  c   Updating at revision 2: 0 of 1\u{1b}[2J",
            "Progressing: releasing revision 2",
        ];
        assert_eq!(frame(&serde_json::from_value(spec).unwrap(), &serde_json::from_value(status).unwrap()), expected);
    }
}
