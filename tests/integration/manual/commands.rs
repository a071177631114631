//! The list of commands and flags, from what the programs print for `--help`.

use std::{path::Path, process::Command};

use super::generated::{Section, table};
use crate::BINARY;

/// clap indents the name of an entry by less than this, and a description on a line of its own by at least this.
const DESCRIPTION_INDENT: usize = 10;
const GLOBAL_OPTIONS: &str = "Global options";

/// The output of `--help`.
#[derive(Default)]
struct Help {
    about: String,
    usage: String,
    groups: Vec<Group>,
}

/// A heading such as `Options:`, with what is listed beneath it.
struct Group {
    heading: String,
    entries: Vec<Entry>,
}

/// A subcommand, an argument or a flag.
struct Entry {
    name: String,
    description: String,
}

impl Help {
    fn of(program: &Path, subcommand: &[&str]) -> Self {
        // The help shows the values of environment variables that flags are read from.
        let output = Command::new(program).args(subcommand).arg("--help").env_clear().output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let mut help = Self::default();
        for line in String::from_utf8(output.stdout).unwrap().lines().filter(|line| !line.trim().is_empty()) {
            help.read_line(line);
        }
        help
    }

    fn read_line(&mut self, line: &str) {
        let text = line.trim();
        let indent = line.len() - line.trim_start().len();
        if self.usage.is_empty() {
            match line.strip_prefix("Usage: ") {
                Some(usage) => self.usage = usage.into(),
                None => self.about += &format!("{}.\n\n", text.trim_end_matches('.')),
            }
        } else if indent == 0 {
            self.groups.push(Group { heading: text.trim_end_matches(':').into(), entries: Vec::new() });
        } else if let Some(Group { entries, .. }) = self.groups.last_mut() {
            if indent >= DESCRIPTION_INDENT {
                entries.last_mut().unwrap().description += &format!(" {text}");
            } else {
                let (name, description) = text.split_once("  ").unwrap_or((text, ""));
                entries.push(Entry { name: name.into(), description: description.into() });
            }
        } else {
            self.usage += &format!("\n{text}");
        }
    }
}

impl Group {
    /// The entries, without those that clap adds to every command.
    fn own_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !["help", "-h, --help", "-V, --version"].contains(&entry.name.as_str()))
    }
}

/// The section of one command, followed by those of its subcommands.
fn describe(program: &Path, subcommand: &[&str]) -> String {
    let Help { about, usage, groups } = Help::of(program, subcommand);
    let name = [&[program.file_name().unwrap().to_str().unwrap()], subcommand].concat().join(" ");
    let level = if subcommand.len() < 2 { "##" } else { "###" };
    let mut text = format!("{level} {name}\n\n{about}```text\n{usage}\n```\n\n");
    let mut children = String::new();
    for group in &groups {
        let is_inherited = group.heading == GLOBAL_OPTIONS && !subcommand.is_empty();
        let mut rows = Vec::new();
        for Entry { name: entry, description } in group.own_entries().filter(|_| !is_inherited) {
            let label = if group.heading == "Commands" {
                children += &describe(program, &[subcommand, &[entry]].concat());
                format!("[`{entry}`](#{}-{entry})", name.replace(' ', "-"))
            } else {
                format!("`{entry}`")
            };
            rows.push([label, description.replace("[possible values: true, false]", "")]);
        }
        if !rows.is_empty() {
            text += &format!("{}\n", table([&group.heading, "Meaning"], rows));
        }
    }
    text + &children
}

#[test]
fn the_list_of_commands_is_current() {
    let federation = Path::new(BINARY);
    let text = describe(federation, &[]) + &describe(&federation.with_file_name("member-agent"), &[]);
    Section { page: "commands.md", name: "commands" }.expect(&text);
}
