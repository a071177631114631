//! Follows `docs/tutorial.md` as a reader would. The demo's test calls this, so that one demo serves both.

use std::{path::Path, process::Command};

use federation_testkit::{Output, Process, eventually};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::read;
use crate::BINARY;

/// The commands above this comment build the programs and start the demo, which the caller has done.
const START: &str = "<!-- A test runs each `sh` block below";
/// The commands that change nothing, as the tutorial writes them.
const READS: [&str; 4] = [" get ", "federation status", "federation explain", "federation holds"];

/// One `sh` block, with the `text` block that follows it, if there is one.
struct Step {
    script: String,
    output: Option<String>,
}

impl Step {
    fn only_reads(&self) -> bool {
        let mut commands = self.script.lines().filter(|line| line.contains("kubectl ") || line.contains("federation "));
        commands.all(|command| READS.iter().any(|read| command.contains(read)))
    }

    fn accepts(&self, seen: &Output) -> bool {
        seen.code == Some(0) && self.output.as_ref().is_none_or(|shown| matches(shown, &seen.stdout))
    }
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    let mut events = Parser::new(page.split_once(START).expect("the tutorial marks where its test begins").1);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        let text = events.by_ref().map_while(|event| match event {
            Event::Text(text) => Some(text.into_string()),
            _ => None,
        });
        match &*language {
            "sh" => steps.push(Step { script: text.collect(), output: None }),
            "text" => steps.last_mut().unwrap().output = Some(text.collect()),
            other => panic!("the tutorial has a `{other}` block, which nothing would check"),
        }
    }
    steps
}

/// Whether a command printed what the page shows. There, `...` stands for any text, and all white space is alike.
fn matches(shown: &str, printed: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (printed, parts) = (squeeze(printed), shown.split("...").map(squeeze).collect::<Vec<_>>());
    let [first, middle @ .., last] = parts.as_slice() else { return parts[0] == printed };
    let inner = printed.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// Runs every step, in a shell that has run the `export` line which the demo printed.
pub async fn follow(export: &str, home: &Path) {
    let steps = steps(&read("docs/tutorial.md"));
    assert!(steps.iter().any(|step| step.output.is_some()), "the tutorial shows no output");
    for step in steps {
        let run = async || {
            let script = format!("{export}\nPATH=\"$PROGRAMS:$PATH\"\n{}", step.script);
            let mut shell = Command::new("sh");
            shell.args(["-ec", &script]).env("PROGRAMS", Path::new(BINARY).parent().unwrap()).env("HOME", home);
            Process::spawn(shell.current_dir(home)).wait().await
        };
        let what = format!("the tutorial's step succeeds and prints:\n{}", step.output.as_deref().unwrap_or("..."));
        if step.only_reads() {
            // A condition can be true before the last member has reported, which a reader is too slow to notice.
            eventually(&what, run, |seen| step.accepts(seen)).await;
        } else {
            let seen = run().await;
            assert!(step.accepts(&seen), "expected that {what}\nsaw {seen:?}");
        }
    }
}

#[test]
fn shown_output_must_match_apart_from_its_gaps() {
    for (shown, printed, is_match) in [
        ("a  b\n", "a b", true),
        ("a", "a b", false),
        ("...\nb\n", "a\nb\n", true),
        ("...\nb\n", "b\nc\n", false),
        ("a ... b ... c", "a 1 b c", true),
        ("... b ... a ...", "a b", false),
        ("a ... a", "a", false),
    ] {
        assert_eq!(matches(shown, printed), is_match, "{shown:?} against {printed:?}");
    }
}
