//! Every reference to a page, a heading or a file of the repository resolves.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{files_in, read, root};

/// What a Markdown page links to, and what can be linked to in it.
#[derive(Default)]
struct Page {
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

impl Page {
    fn parse(text: &str) -> Self {
        let (mut page, mut heading) = (Self::default(), String::new());
        for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(text) | Event::Code(text) => heading += &text,
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&heading),
                _ => {}
            }
        }
        page
    }

    /// Derives the anchor of a heading as GitHub does, which numbers repeats.
    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let (mut anchor, mut repeats) = (plain.clone(), 0);
        while !self.anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn pages() -> BTreeMap<PathBuf, Page> {
    let paths = files_in(root()).into_iter().filter(|path| is_markdown(path));
    paths.map(|path| (path.canonicalize().unwrap(), Page::parse(&read(path)))).collect()
}

#[test]
fn every_relative_link_resolves_and_every_page_is_linked() {
    let pages = pages();
    let (mut broken, mut linked) = (Vec::new(), BTreeSet::from([root().join("README.md").canonicalize().unwrap()]));
    for (path, page) in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { Ok(path.clone()) } else { path.with_file_name(file).canonicalize() };
            let has_anchor = |target| pages.get(target).is_some_and(|page| page.anchors.contains(anchor));
            match &target {
                Ok(target) if anchor.is_empty() || has_anchor(target) => {}
                _ => broken.push(format!("{}: {link}", path.display())),
            }
            linked.extend(target.ok().filter(|target| target != path));
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));

    let docs = root().join("docs").canonicalize().unwrap();
    let unlinked: Vec<_> = pages.keys().filter(|path| path.starts_with(&docs) && !linked.contains(*path)).collect();
    assert!(unlinked.is_empty(), "no page links to {unlinked:?}");
}

#[test]
fn every_page_that_a_file_mentions_exists() {
    let (mut mentions, mut missing) = (0, Vec::new());
    for path in files_in(root()) {
        let Ok(text) = fs::read_to_string(&path) else { continue };
        for word in text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"/._-".contains(letter)) {
            let page = word.trim_start_matches("../").trim_end_matches('.');
            if page.starts_with("docs/") && is_markdown(Path::new(page)) {
                mentions += 1;
                if !root().join(page).exists() {
                    missing.push(format!("{}: {page}", path.display()));
                }
            }
        }
    }
    assert!(mentions > 0 && missing.is_empty(), "these pages do not exist:\n{}", missing.join("\n"));
}
