//! No import cycle joins the parts of a crate, and ARCHITECTURE.md maps them all.
//!
//! A part is a module at the top of a crate, or a folder at any depth. The items that a `lib.rs` or `mod.rs`
//! defines itself count as a part too. Plain files within one folder may import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuledger_testkit::in_project;
use syn::visit::{self, Visit};

/// A module's path from the root of its crate.
type ModulePath = Vec<String>;

/// Stands, among a folder's children, for the items of its own file.
const OWN_ITEMS: &str = "(its own items)";

/// What one file defines and mentions. Its tests are left out.
#[derive(Default)]
struct Module {
    is_folder: bool,
    /// Each name that it re-exports, with the path as written.
    re_exports: BTreeMap<String, Vec<String>>,
    /// Paths as written, from imports and from code.
    mentions: Vec<Vec<String>>,
    /// The methods that it gives to types, including types from other modules.
    methods: BTreeSet<String>,
    /// The type that each of its inherent methods is for.
    types_extended: BTreeMap<String, String>,
    method_calls: BTreeSet<String>,
}

fn flatten(tree: &syn::UseTree, prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        syn::UseTree::Path(step) => flatten(&step.tree, &with(&step.ident), paths),
        syn::UseTree::Name(leaf) => paths.push(with(&leaf.ident)),
        syn::UseTree::Rename(leaf) => paths.push(with(&leaf.ident)),
        syn::UseTree::Glob(_) => paths.push(prefix.to_vec()),
        syn::UseTree::Group(group) => group.items.iter().for_each(|item| flatten(item, prefix, paths)),
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let mut paths = Vec::new();
        flatten(&item.tree, &[], &mut paths);
        if matches!(item.vis, syn::Visibility::Inherited) {
            self.mentions.extend(paths);
        } else {
            self.re_exports.extend(paths.into_iter().map(|path| (path.last().unwrap().clone(), path)));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        for inner in &item.items {
            let syn::ImplItem::Fn(method) = inner else { continue };
            self.methods.insert(method.sig.ident.to_string());
            if let (None, syn::Type::Path(own)) = (&item.trait_, &*item.self_ty) {
                let type_name = own.path.segments.last().unwrap().ident.to_string();
                self.types_extended.insert(method.sig.ident.to_string(), type_name);
            }
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.method_calls.insert(call.method.to_string());
        visit::visit_expr_method_call(self, call);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    fn add(&mut self, path: ModulePath, is_folder: bool, source: &str) {
        let mut module = Module { is_folder, ..Module::default() };
        module.visit_file(&syn::parse_file(source).unwrap());
        self.0.insert(path, module);
    }

    fn read(&mut self, folder: &Path, path: &[String]) {
        for entry in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = entry.file_stem().unwrap().to_str().unwrap();
            let child = [path, &[name.to_owned()]].concat();
            if entry.is_dir() {
                self.read(&entry, &child);
            } else if entry.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
                let is_folder = matches!(name, "lib" | "main" | "mod");
                let source = std::fs::read_to_string(&entry).unwrap();
                self.add(if is_folder { path.to_vec() } else { child }, is_folder, &source);
            }
        }
    }

    /// The module that defines what `written` names, through any re-exports. `None` if it is not in this crate.
    fn resolve(&self, from: &[String], written: &[String]) -> Option<ModulePath> {
        let mut module = from.to_vec();
        for (index, step) in written.iter().enumerate() {
            let child = [module.as_slice(), std::slice::from_ref(step)].concat();
            match step.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if index == 0 => return None,
                _ => {
                    let Some(source) = self.0.get(&module)?.re_exports.get(step) else { break };
                    return self.resolve(&module, source);
                }
            }
        }
        Some(module)
    }

    /// The modules that `from` uses. A method that one part adds to another's type needs no import, so it
    /// is found by its name, where no other method of the crate has that name.
    fn used_by(&self, from: &ModulePath) -> BTreeSet<ModulePath> {
        let module = &self.0[from];
        let mut used: BTreeSet<ModulePath> =
            module.mentions.iter().filter_map(|path| self.resolve(from, path)).collect();
        for call in &module.method_calls {
            let owners: Vec<_> = self.0.iter().filter(|(_, other)| other.methods.contains(call)).collect();
            let [(path, owner)] = owners[..] else { continue };
            let Some(type_name) = owner.types_extended.get(call) else { continue };
            let import = owner.mentions.iter().find(|written| written.last() == Some(type_name));
            let Some(home) = import.and_then(|written| self.resolve(path, written)) else { continue };
            if home.first() != path.first() {
                used.insert(path.clone());
            }
        }
        used
    }

    /// A sentence for each import that closes a cycle.
    fn cycles(&self) -> Vec<String> {
        // For each folder: which of its children uses which, with one file that shows it.
        let mut graphs: BTreeMap<ModulePath, BTreeMap<(String, String), String>> = BTreeMap::new();
        for from in self.0.keys() {
            for to in self.used_by(from).iter().filter(|to| *to != from) {
                let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
                let child = |path: &ModulePath| path.get(depth).map_or(OWN_ITEMS, String::as_str).to_owned();
                let example = format!("{} uses {}", from.join("::"), to.join("::"));
                graphs.entry(from[..depth].to_vec()).or_default().insert((child(from), child(to)), example);
            }
        }
        let mut found = Vec::new();
        for (folder, edges) in &graphs {
            let is_part = |child: &String| {
                let path = [folder.as_slice(), std::slice::from_ref(child)].concat();
                folder.is_empty() || self.0.get(&path).is_some_and(|module| module.is_folder)
            };
            for ((from, to), example) in edges {
                if (is_part(from) || is_part(to)) && reaches(edges, to, from) {
                    found.push(format!("{from} -> {to}: {example}"));
                }
            }
        }
        found
    }
}

fn reaches(edges: &BTreeMap<(String, String), String>, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::from([start]);
    let mut waiting = vec![start];
    while let Some(node) = waiting.pop() {
        let next = edges.keys().filter(|(from, _)| from == node).map(|(_, to)| to.as_str());
        waiting.extend(next.filter(|to| seen.insert(to)));
    }
    seen.contains(goal)
}

#[test]
fn no_crate_has_a_cycle_between_its_parts() {
    let members = in_project("crates").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut found = Vec::new();
    for root in members.chain([in_project(".")]) {
        let mut parsed = Crate::default();
        parsed.read(&root.join("src"), &[]);
        let name = root.file_name().unwrap_or_default().display();
        found.extend(parsed.cycles().into_iter().map(|cycle| format!("{name}: {cycle}")));
    }
    assert!(found.is_empty(), "move what these share into a lower part:\n{}", found.join("\n"));
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let cycle_count = |low: &str| {
        let mut parsed = Crate::default();
        parsed.add(vec![], true, "mod low; mod high; pub use high::High;");
        parsed.add(vec!["low".into()], false, low);
        parsed.add(
            vec!["high".into()],
            false,
            "use crate::low::Low; pub struct High; impl Low { fn added(&self) {} }",
        );
        parsed.cycles().len()
    };
    assert_eq!(cycle_count("pub struct Low;"), 0);
    assert_eq!(cycle_count("use super::high::High;"), 2);
    assert_eq!(cycle_count("use crate::High;"), 2);
    assert_eq!(cycle_count("fn f() { crate::high::g() }"), 2);
    assert_eq!(cycle_count("fn f(low: Low) { low.added() }"), 2);
}

/// Every file and folder below `folder`, as a path from the root of the repository. A folder's ends with a slash.
fn paths_in(folder: &str) -> Vec<String> {
    let mut paths = vec![format!("{folder}/")];
    for entry in in_project(folder).read_dir().unwrap().map(Result::unwrap) {
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            paths.extend(paths_in(&path));
        } else {
            paths.push(path);
        }
    }
    paths
}

#[test]
fn the_architecture_names_every_part_and_no_file_that_is_gone() {
    let page = std::fs::read_to_string(in_project("ARCHITECTURE.md")).unwrap();
    let is_path = |code: &&str| code.ends_with(".rs") || code.ends_with(".proto") || code.ends_with('/');
    let named: BTreeSet<&str> = page.split('`').skip(1).step_by(2).filter(is_path).collect();

    // The page writes crates/core/src/book/ as core/book/.
    let in_crates = paths_in("crates");
    let short = |path: &String| path.replacen("crates/", "", 1).replacen("/src/", "/", 1);
    let mut existing: Vec<String> = in_crates.iter().map(short).collect();
    existing.extend(in_crates.iter().cloned());
    existing.extend(
        ["src", "proto", "deploy", "docs", "tests/e2e", "tests/cases"].into_iter().flat_map(paths_in),
    );
    let exists = |name: &str| existing.iter().any(|path| path == name || path.ends_with(&format!("/{name}")));
    assert_eq!(Vec::from_iter(named.iter().filter(|name| !exists(name))), [&""; 0]);

    let parts = in_crates
        .iter()
        .filter_map(|path| path.strip_suffix("mod.rs"))
        .map(|folder| short(&folder.to_owned()));
    assert_eq!(Vec::from_iter(parts.filter(|part| !named.contains(part.as_str()))), [""; 0]);
}
