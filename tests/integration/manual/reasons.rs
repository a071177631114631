//! The manual's reasons and causes of holds are those of the code.

use super::{files_in, generated::documented_lines, read, root};

/// The text of every Rust file of the product.
fn sources() -> Vec<String> {
    let files = ["crds", "federation"].into_iter().flat_map(|folder| files_in(&root().join(folder)));
    files.filter(|file| file.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

/// The names in the one invocation of a macro that defines an enum, such as `reasons! { A, B }`.
fn variants<'a>(sources: &'a [String], macro_name: &str) -> Vec<&'a str> {
    let opening = format!("\n{macro_name}! {{\n");
    let body = sources.iter().find_map(|source| source.split_once(&opening)?.1.split_once("\n}"));
    let (body, _) = body.unwrap_or_else(|| panic!("no file invokes {macro_name}!"));
    documented_lines(body).into_iter().map(|variant| variant.line.trim_end_matches(',')).collect()
}

/// The names in the first column of a page's tables.
fn explained(page: &str) -> Vec<&str> {
    let cells = page.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

#[test]
fn every_reason_of_a_federated_object_and_every_cause_of_a_hold_is_explained() {
    let sources = sources();
    for (macro_name, path) in [("reasons", "docs/reference/reasons.md"), ("causes", "docs/reference/deletion-guard.md")]
    {
        let page = read(path);
        let explained = explained(&page);
        let mut missing = variants(&sources, macro_name);
        // `Purge` is never stored or shown.
        missing.retain(|name| !explained.contains(name) && *name != "Purge");
        assert!(missing.is_empty(), "{path} needs a row for {missing:?}");
    }
}

#[test]
fn every_explained_reason_is_in_the_code() {
    let (sources, page) = (sources(), read("docs/reference/reasons.md"));
    let is_in =
        |source: &String, name: &str| source.contains(&format!("\"{name}\"")) || source.contains(&format!("::{name}"));
    let mut unknown = explained(&page);
    unknown.retain(|name| !sources.iter().any(|source| is_in(source, name)));
    assert!(unknown.is_empty(), "docs/reference/reasons.md explains {unknown:?}, which the code does not have");
}
