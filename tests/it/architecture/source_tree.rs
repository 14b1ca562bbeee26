//! Parses `src/`, and resolves each path to the file that defines the item. Test code is excluded.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree};
use walkdir::WalkDir;

/// The segments of a path. A module's path is relative to the crate root.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct SourceFile {
    /// Relative to `src/`.
    pub path: String,
    /// The names of the items that the file defines, and every name in its item-level macro calls.
    definitions: BTreeSet<String>,
    imports: BTreeMap<String, Segments>,
    glob_imports: Vec<Segments>,
    /// The paths in its code and its private `use` items. A re-export alone is not a reference.
    pub references: BTreeSet<Segments>,
    /// The names of the types that it has an inherent `impl` for.
    pub implemented_types: BTreeSet<String>,
}

/// By module path.
pub struct SourceTree(pub BTreeMap<Segments, SourceFile>);

impl SourceTree {
    pub fn parse(source_directory: &Path) -> SourceTree {
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(source_directory).into_iter().map(Result::unwrap) {
            let path = entry.path().strip_prefix(source_directory).unwrap().to_str().unwrap();
            let Some(stem) = path.strip_suffix(".rs").filter(|stem| *stem != "main") else {
                continue;
            };
            let segments = stem.split('/').filter(|segment| !["mod", "lib"].contains(segment));
            let module: Segments = segments.map(str::to_owned).collect();
            if !module.iter().any(|segment| segment.ends_with("tests")) {
                let mut file = SourceFile { path: path.to_owned(), ..SourceFile::default() };
                let syntax = syn::parse_file(&fs::read_to_string(entry.path()).unwrap());
                syntax.expect(path).items.iter().for_each(|item| file.add_item(item));
                files.insert(module, file);
            }
        }
        SourceTree(files)
    }

    /// The module that defines the item at `path`, as written in `module`, following re-exports.
    pub fn find_defining_module(&self, module: &[String], path: &[String]) -> Option<Segments> {
        self.resolve_path(module, path, 0)
    }

    fn resolve_path(&self, module: &[String], path: &[String], depth: u32) -> Option<Segments> {
        // `pub use name::name` and mutual glob imports refer back to themselves.
        const MAX_DEPTH: u32 = 8;
        let (name, remaining_segments) = path.split_first()?;
        let file = self.0.get(module).filter(|_| depth < MAX_DEPTH)?;
        let child = [module, std::slice::from_ref(name)].concat();
        let is_item = file.imports.contains_key(name) || file.definitions.contains(name);
        match name.as_str() {
            "crate" => self.resolve_path(&[], remaining_segments, depth),
            "self" => self.resolve_path(module, remaining_segments, depth),
            "super" => self.resolve_path(module.split_last()?.1, remaining_segments, depth),
            _ if self.0.contains_key(&child) && !(remaining_segments.is_empty() && is_item) => {
                self.resolve_path(&child, remaining_segments, depth)
            }
            _ if let Some(import) = file.imports.get(name) => {
                self.resolve_path(module, &[import, remaining_segments].concat(), depth + 1)
            }
            _ if is_item => Some(module.to_vec()),
            _ => file
                .glob_imports
                .iter()
                .filter(|glob| glob[0] != *name)
                .find_map(|glob| self.resolve_path(module, &[glob, path].concat(), depth + 1)),
        }
    }
}

impl SourceFile {
    fn add_item(&mut self, item: &Item) {
        let tokens = item.to_token_stream();
        if tokens.to_string().starts_with("# [cfg (test)]") {
            return;
        }
        let name = match item {
            Item::Use(item) => {
                let is_private = matches!(item.vis, syn::Visibility::Inherited);
                return self.add_use_tree(&item.tree, Vec::new(), is_private);
            }
            Item::Mod(item) if item.content.is_none() => return,
            Item::Impl(item) if item.trait_.is_none() => {
                if let syn::Type::Path(self_type) = &*item.self_ty {
                    let last_segment = self_type.path.segments.last();
                    self.implemented_types
                        .extend(last_segment.map(|segment| segment.ident.to_string()));
                }
                None
            }
            Item::Macro(item) => {
                let paths = list_paths(item.mac.tokens.clone());
                let names = paths.into_iter().filter(|path| path.len() == 1).flatten();
                self.definitions.extend(names);
                item.ident.as_ref()
            }
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Mod(item) => Some(&item.ident),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.definitions.extend(name.map(ToString::to_string));
        self.references.extend(list_paths(tokens));
    }

    fn add_use_tree(&mut self, tree: &UseTree, mut path: Segments, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_use_tree(&tree.tree, path, is_private);
            }
            UseTree::Group(group) => {
                let trees = group.items.iter();
                return trees.for_each(|tree| self.add_use_tree(tree, path.clone(), is_private));
            }
            UseTree::Glob(_) => return self.glob_imports.push(path),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(tree.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        if is_private {
            self.references.insert(path.clone());
        }
        self.imports.insert(alias.or(path.last().cloned()).unwrap(), path);
    }
}

/// The paths in `tokens`, including those in macro arguments. A single lowercase identifier counts
/// only if it is called, because it is otherwise a variable or a field.
fn list_paths(tokens: TokenStream) -> Vec<Segments> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is_punctuation = |index: usize, character: char| matches!(tokens.get(index), Some(TokenTree::Punct(punctuation)) if punctuation.as_char() == character);
    let (mut paths, mut index) = (Vec::new(), 0);
    while let Some(token) = tokens.get(index) {
        match token {
            TokenTree::Group(group) => paths.extend(list_paths(group.stream())),
            TokenTree::Ident(first_identifier) => {
                let is_member = index > 0
                    && (is_punctuation(index - 1, '.')
                        || matches!(&tokens[index - 1], TokenTree::Ident(keyword) if keyword == "fn"));
                let mut path = vec![first_identifier.to_string()];
                while is_punctuation(index + 1, ':')
                    && is_punctuation(index + 2, ':')
                    && let Some(TokenTree::Ident(segment)) = tokens.get(index + 3)
                {
                    path.push(segment.to_string());
                    index += 3;
                }
                let is_called = matches!(tokens.get(index + 1), Some(TokenTree::Group(group)) if group.delimiter() == proc_macro2::Delimiter::Parenthesis);
                if path.len() > 1
                    || !is_member && (is_called || path[0].starts_with(char::is_uppercase))
                {
                    paths.push(path);
                }
            }
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
        index += 1;
    }
    paths
}
