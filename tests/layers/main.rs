//! The modules of each crate import each other in one direction.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod imports;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use crate::imports::{Crate, Graph};

/// The crates that still have a cycle.
const EXEMPT: [&str; 3] = ["federation/cli", "federation/link", "federation/runtime"];

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The folders of the workspace's crates, which are one or two levels down.
fn crates() -> Vec<PathBuf> {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let folders = inside(&workspace()).flat_map(|folder| inside(&folder).chain([folder]));
    folders.filter(|folder| folder.join("Cargo.toml").exists() && folder.join("src").exists()).collect()
}

fn graph_of(folder: &Path) -> Graph {
    let source = folder.join("src");
    let root = if source.join("lib.rs").exists() { "lib.rs" } else { "main.rs" };
    Crate::read(root, &|file| fs::read_to_string(source.join(file)).ok()).graph()
}

/// The shortest cycle through each module that is in one, as `a -> b -> a`.
fn cycles(graph: &Graph) -> BTreeSet<String> {
    let through = |start: &String| {
        let (mut paths, mut seen) = (VecDeque::from([vec![start.clone()]]), BTreeSet::new());
        while let Some(mut path) = paths.pop_front() {
            for next in graph.get(path.last()?).into_iter().flatten().filter(|next| seen.insert(*next)) {
                if next == start {
                    // Each cycle begins at its first name, so that it is listed once.
                    let first = (0..path.len()).min_by_key(|at| &path[*at])?;
                    path.rotate_left(first);
                    return Some(format!("{} -> {}", path.join(" -> "), path[0]));
                }
                paths.push_back([&path[..], std::slice::from_ref(next)].concat());
            }
        }
        None
    };
    graph.keys().filter_map(through).collect()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let all = crates();
    assert!(all.iter().any(|folder| folder.ends_with("crds")) && all.iter().any(|folder| folder.ends_with("manager")));
    let mut found = Vec::new();
    for folder in all.into_iter().filter(|folder| !EXEMPT.iter().any(|exempt| folder.ends_with(exempt))) {
        let name = folder.strip_prefix(workspace()).unwrap().display();
        found.extend(cycles(&graph_of(&folder)).iter().map(|cycle| format!("{name}: {cycle}")));
    }
    assert!(found.is_empty(), "move what these modules share into one below them:\n{}", found.join("\n"));
}

#[test]
fn the_managers_layers_go_one_way_and_no_controller_imports_another() {
    const LAYERS: [&str; 6] = ["app", "controllers", "propagation", "framework", "shared", "host"];
    let graph = graph_of(&workspace().join("federation/manager"));
    for (above, pair) in LAYERS.windows(2).enumerate() {
        assert!(graph[pair[0]].contains(pair[1]), "{pair:?} are no longer layers");
        let upward = graph.get(pair[1]).into_iter().flatten().find(|to| LAYERS[..=above].contains(&to.as_str()));
        assert_eq!(upward, None, "{} imports a layer above it", pair[1]);
    }
    let is_controller = |name: &str| name.strip_prefix("controllers::").is_some_and(|rest| !rest.contains("::"));
    let importing: Vec<_> = graph.iter().filter(|(from, _)| is_controller(from)).collect();
    assert!(importing.is_empty(), "move what these controllers share into `shared`: {importing:?}");
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    let cycle = Some("a -> b -> a");
    for (b, expected) in [
        ("use crate::a::A;", cycle),
        ("use super::{a::{self, A as Other}};", cycle),
        ("fn f() { println!(\"{}\", crate::a::f()); }", cycle),
        ("use crate::Exported;", cycle),
        ("mod inner { use super::super::a::*; }", cycle),
        ("use crate::c::C;", Some("a -> b -> c -> a")),
        ("use crate::InRoot;", Some("(root) -> a -> b -> (root)")),
        ("mod x { use super::y::Y; } mod y { use super::X; } use self::x::X;", Some("b::x -> b::y -> b::x")),
        ("mod x { use super::B; } use self::x::X;", None),
        ("use crate::Foreign; use other::a::A;", None),
        ("// use crate::a::A;\nconst TEXT: &str = \"crate::a::A\";", None),
        ("#[cfg(test)] mod tests { use crate::a::A; }", None),
    ] {
        let root = "mod a; mod b; mod c; pub use a::A as Exported; pub use other::Foreign; struct InRoot(a::A);";
        let files = BTreeMap::from([
            ("lib.rs", root),
            ("a.rs", "use crate::b::B;"),
            ("b/mod.rs", b),
            ("c.rs", "use crate::a;"),
        ]);
        let graph = Crate::read("lib.rs", &|file| files.get(file.to_str()?).map(ToString::to_string)).graph();
        assert_eq!(Vec::from_iter(cycles(&graph)), Vec::from_iter(expected), "{b}");
    }
}
