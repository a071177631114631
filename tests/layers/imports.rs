//! Reads which module of a crate refers to which, from the tokens of its source. Test code is left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path from the crate's root.
type ItemPath = Vec<String>;

/// For each module, the sibling modules that it or its children refer to.
pub type Graph = BTreeMap<String, BTreeSet<String>>;

/// Stands for the items of `lib.rs` or `main.rs` among the top-level modules.
const ROOT: &str = "(root)";

#[derive(Default)]
struct Module {
    /// What each `use` binds, so that a name can be followed through re-exports.
    bindings: BTreeMap<String, ItemPath>,
    /// The paths in its `use` items and its code, apart from re-exports.
    references: Vec<ItemPath>,
}

pub struct Crate {
    modules: BTreeMap<ItemPath, Module>,
}

impl Crate {
    /// `source` gives the text of a file, by its path from the folder of `root_file`.
    pub fn read(root_file: &str, source: &dyn Fn(&Path) -> Option<String>) -> Self {
        let mut read = Self { modules: BTreeMap::new() };
        read.read_module(&[], source(root_file.as_ref()).unwrap().parse().unwrap(), source);
        read
    }

    /// The references between siblings, at every depth. A child may use what its parent defines, unless that is the root.
    pub fn graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (from, module) in &self.modules {
            for to in module.references.iter().filter_map(|path| self.defining_module(path)) {
                let shared = from.iter().zip(&to).take_while(|(one, other)| one == other).count();
                let sibling = |path: &ItemPath| match path.get(..=shared) {
                    Some(sibling) => Some(sibling.join("::")),
                    None => path.is_empty().then(|| ROOT.to_owned()),
                };
                if let Some((from, to)) = sibling(from).zip(sibling(&to)).filter(|(from, to)| from != to) {
                    graph.entry(from).or_default().insert(to);
                }
            }
        }
        graph
    }

    /// `None` for an item of another crate.
    fn defining_module(&self, path: &[String]) -> Option<ItemPath> {
        let depth = (0..=path.len()).rev().find(|depth| self.modules.contains_key(&path[..*depth]))?;
        let (module, rest) = path.split_at(depth);
        match rest.first().and_then(|name| self.modules[module].bindings.get(name)) {
            Some(target) if target.is_empty() => None,
            Some(target) => self.defining_module(&[target, &rest[1..]].concat()),
            None => Some(module.to_vec()),
        }
    }

    fn read_module(&mut self, here: &[String], tokens: TokenStream, source: &dyn Fn(&Path) -> Option<String>) {
        let tokens = without_tests(tokens);
        let (mut children, mut own) = (BTreeSet::new(), Vec::new());
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = after;
            let (true, [TokenTree::Ident(name), body, after @ ..]) = (is(first, "mod"), rest) else {
                own.push(first.clone());
                continue;
            };
            let child = [here, &[name.to_string()]].concat();
            let folder = PathBuf::from_iter(&child);
            let file = || source(&folder.with_extension("rs")).or_else(|| source(&folder.join("mod.rs")));
            let body = match body {
                TokenTree::Group(inline) => inline.stream(),
                _ => file().unwrap_or_else(|| panic!("no file for {folder:?}")).parse().unwrap(),
            };
            self.read_module(&child, body, source);
            children.insert(name.to_string());
            rest = after;
        }
        let mut reader = ModuleReader { here, children, module: Module::default() };
        reader.read(&own);
        self.modules.insert(here.to_vec(), reader.module);
    }
}

struct ModuleReader<'a> {
    here: &'a [String],
    children: BTreeSet<String>,
    module: Module,
}

/// One leaf of a `use` tree, or a path in code.
struct Leaf {
    segments: Vec<String>,
    alias: Option<String>,
}

impl ModuleReader<'_> {
    fn read(&mut self, tokens: &[TokenTree]) {
        let mut rest = tokens;
        while let [first, after @ ..] = rest {
            let before = &tokens[..tokens.len() - rest.len()];
            match first {
                TokenTree::Group(group) => {
                    self.read(&without_tests(group.stream()));
                    rest = after;
                }
                // `use<>` bounds an opaque type.
                _ if is(first, "use") && !after.first().is_some_and(|next| is(next, "<")) => {
                    rest = after;
                    let is_re_export = before.iter().rev().take(2).any(|token| is(token, "pub"));
                    for Leaf { segments, alias } in take_tree(&mut rest, Vec::new()) {
                        let path = self.absolute(&segments);
                        let name = alias.or(segments.last().cloned()).unwrap_or_default();
                        self.module.bindings.insert(name, path.clone().unwrap_or_default());
                        self.module.references.extend(path.filter(|_| !is_re_export));
                    }
                }
                TokenTree::Ident(_) if starts_with_separator(after) => {
                    for leaf in take_tree(&mut rest, Vec::new()) {
                        self.module.references.extend(self.absolute(&leaf.segments));
                    }
                }
                _ => rest = after,
            }
        }
    }

    /// `None` for a path that begins at another crate, or at a name that a `use` has brought in.
    fn absolute(&self, segments: &[String]) -> Option<ItemPath> {
        let ups = segments.iter().take_while(|segment| *segment == "super").count();
        match segments.first()?.as_str() {
            "crate" => Some(segments[1..].to_vec()),
            "self" => Some([self.here, &segments[1..]].concat()),
            "super" => Some([&self.here[..self.here.len() - ups], &segments[ups..]].concat()),
            first => self.children.contains(first).then(|| [self.here, segments].concat()),
        }
    }
}

/// Takes a path such as `a::{b, c::d as e}` off the front of `rest`.
fn take_tree(rest: &mut &[TokenTree], mut segments: Vec<String>) -> Vec<Leaf> {
    while let [first, after @ ..] = *rest {
        match first {
            TokenTree::Ident(name) if name != "self" || segments.is_empty() => segments.push(name.to_string()),
            TokenTree::Ident(_) => {}
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                *rest = after;
                let inner = Vec::from_iter(group.stream());
                let branches = inner.split(|token| is(token, ",")).filter(|branch| !branch.is_empty());
                return branches.flat_map(|mut branch| take_tree(&mut branch, segments.clone())).collect();
            }
            _ => break,
        }
        *rest = after;
        if !starts_with_separator(rest) {
            break;
        }
        *rest = &rest[2..];
    }
    let alias = match rest {
        [keyword, alias, ..] if is(keyword, "as") => Some(alias.to_string()),
        _ => None,
    };
    vec![Leaf { segments, alias }]
}

/// Drops each item that follows `#[cfg(test)]`.
fn without_tests(tokens: TokenStream) -> Vec<TokenTree> {
    let group = |token: &TokenTree, delimiter| match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group.stream()),
        _ => None,
    };
    let (mut kept, mut tokens) = (Vec::new(), tokens.into_iter());
    while let Some(token) = tokens.next() {
        if group(&token, Delimiter::Bracket).is_some_and(|inner| inner.to_string().replace(' ', "") == "cfg(test)") {
            tokens.find(|token| is(token, ";") || group(token, Delimiter::Brace).is_some());
        } else {
            kept.push(token);
        }
    }
    kept
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [one, other, ..] if is(one, ":") && is(other, ":"))
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(ident) => ident == text,
        TokenTree::Punct(punct) => text.chars().eq([punct.as_char()]),
        _ => false,
    }
}
